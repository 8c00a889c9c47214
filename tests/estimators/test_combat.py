"""ComBat against its published formulae and another program's answers, and as a transformer."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from neuroprct import ComBat, DiagonalLDA, InputError
from neuroprct.core.adjust import site_moments


def three_sites(n=45, p=30, seed=0):
    random = np.random.default_rng(seed)
    number = random.permutation(np.arange(n) % 4).clip(max=2)
    table = pd.DataFrame({"age": random.uniform(20, 70, n) + 5 * number, "sex": random.choice(["F", "M"], n)})
    X = (
        random.normal(size=(n, p)) * random.uniform(0.5, 3, (3, p))[number]
        + random.normal(size=(3, p))[number]
    )
    return 10 + X + np.outer(table.age, random.normal(size=p)) / 10, np.array(["a", "b", "c"])[number], table


def textbook(X, site, covariates):
    """Section 3 of Johnson, Li and Rabinovic (2007), line by line."""
    indicators = (site[:, None] == np.unique(site)).astype(float)
    design = np.hstack([indicators, covariates])
    beta = np.linalg.lstsq(design, X)[0]
    n_sites = indicators.shape[1]
    kept = indicators.mean(axis=0) @ beta[:n_sites] + covariates @ beta[n_sites:]
    sigma = np.sqrt(np.mean((X - design @ beta) ** 2, axis=0))
    Z = (X - kept) / sigma
    for rows in indicators.T.astype(bool):
        n, gamma_hat, delta_hat = rows.sum(), Z[rows].mean(axis=0), Z[rows].var(axis=0, ddof=1)
        tau2, V, S2 = gamma_hat.var(ddof=1), delta_hat.mean(), delta_hat.var(ddof=1)
        shape, scale = (2 * S2 + V**2) / S2, (V * S2 + V**3) / S2
        delta = delta_hat
        for _ in range(100):
            gamma = (n * tau2 * gamma_hat + delta * gamma_hat.mean()) / (n * tau2 + delta)
            delta = (scale + ((Z[rows] - gamma) ** 2).sum(axis=0) / 2) / (n / 2 + shape - 1)
        Z[rows] = (Z[rows] - gamma) / np.sqrt(delta)
    return Z * sigma + kept


X, SITE, TABLE = three_sites()


def test_it_is_the_published_method(monkeypatch):
    monkeypatch.setattr(site_moments, "BLOCK_CELLS", 1)
    X, site, table = three_sites(p=150)
    expected = textbook(X, site, np.column_stack([table.age, table.sex == "M"]))
    np.testing.assert_allclose(ComBat().fit_transform(X, site=site, covariates=table), expected, atol=1e-5)
    expected = textbook(X, site, np.empty((45, 0)))
    np.testing.assert_allclose(ComBat().fit_transform(X, site=site), expected, atol=1e-5)


@pytest.mark.parametrize(("name", "kept"), [("age_sex", ["age", "sex"]), ("no_covariates", [])])
def test_it_agrees_with_neuroharmonize(real_data, name, kept):
    answers = np.load(real_data / "oracles" / f"combat_{name}.npz")
    X = pd.read_csv(real_data / "abide" / "features.tsv", sep="\t")[answers["columns"]]
    table = pd.read_csv(real_data / "abide" / "labels.tsv", sep="\t")
    train = answers["is_train"]
    model = ComBat().fit(X[train], site=table.site[train], covariates=table[kept][train])
    for part, rows in ("train", train), ("test", ~train):
        found = model.transform(X[rows], site=table.site[rows], covariates=table[kept][rows])
        np.testing.assert_allclose(found, answers[part], atol=1e-4)


def test_a_row_depends_on_neither_the_others_nor_the_target():
    model = ComBat().fit(X, np.arange(45) % 2, site=SITE, covariates=TABLE)
    alone = model.transform(X[:1], site=SITE[:1], covariates=TABLE[["sex", "age"]][:1])
    np.testing.assert_allclose(alone, ComBat().fit_transform(X, site=SITE, covariates=TABLE)[:1])


def test_covariates_that_repeat_others_or_the_sites_change_nothing():
    more = TABLE.assign(months=12 * TABLE.age, tesla=np.where(SITE == "a", 1.1, 3.3), one=1)
    found = ComBat().fit_transform(X, site=SITE, covariates=more)
    np.testing.assert_allclose(found, ComBat().fit_transform(X, site=SITE, covariates=TABLE))


def test_features_without_spread_come_out_constant_and_move_no_other():
    odd = np.column_stack([X, np.full(45, 0.1), np.where(SITE == "a", 0.1, 0.7), np.full(45, np.nan)])
    found = ComBat().fit_transform(odd, site=SITE, covariates=TABLE)
    np.testing.assert_allclose(found[:, :30], ComBat().fit_transform(X, site=SITE, covariates=TABLE))
    assert (found[:, 30] == 0.1).all()
    assert np.ptp(found[:, 31]) == 0
    assert np.isnan(found[:, 32]).all()


def test_missing_cells_stay_missing_and_the_rest_are_harmonised():
    X, site, _ = three_sites(n=600)
    gaps = np.random.default_rng(0).random(X.shape) < 0.1
    gaps[site == "a", 0] = True
    found = ComBat().fit_transform(np.where(gaps, np.nan, X), site=site)
    np.testing.assert_array_equal(np.isnan(found), gaps)
    assert np.nanmean(np.abs(found - ComBat().fit_transform(X, site=site))) < 0.15


def test_a_site_of_one_row_is_shifted_and_not_scaled():
    model = ComBat().fit(np.vstack([X, X[:1] + 50]), site=[*SITE, "d"])
    np.testing.assert_allclose(model.gains_[3], 1)
    assert np.abs(model.transform(X[:1] + 50, site=["d"]) - X.mean(axis=0)).max() < 10


def test_a_single_feature_is_located_and_scaled_without_shrinkage():
    found = pd.Series(ComBat().fit_transform(X[:, :1], site=SITE)[:, 0]).groupby(SITE)
    np.testing.assert_allclose(found.mean(), X[:, 0].mean())
    np.testing.assert_allclose(found.std(), found.std().mean())


def test_in_a_pipeline_with_metadata_routing():
    y = np.arange(45) % 2
    frame = pd.DataFrame(X + y[:, None]).add_prefix("f")
    train, test = next(StratifiedKFold(3).split(X, y))
    old, new = ({"site": SITE[rows], "covariates": TABLE.iloc[rows]} for rows in (train, test))
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ComBat().set_output(transform="pandas"), DiagonalLDA())
        found = pipeline.fit(frame.iloc[train], y[train], **old).decision_function(frame.iloc[test], **new)
    model = ComBat().fit(frame.iloc[train], **old)
    lda = DiagonalLDA().fit(model.transform(frame.iloc[train], **old), y[train])
    np.testing.assert_allclose(found, lda.decision_function(model.transform(frame.iloc[test], **new)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"site": None}, "needs each row's site"),
        ({"site": SITE[1:]}, "site has shape"),
        ({"site": [None, *SITE[1:]]}, "site is missing in row 0"),
        ({"site": ["z", *SITE[1:]]}, r"not fitted on the sites \['z'\]"),
        ({"covariates": None}, "fit had the covariates"),
        ({"covariates": TABLE.rename(columns={"age": "iq"})}, "fit had the covariates"),
        ({"covariates": TABLE[1:]}, "'age' has shape"),
        ({"covariates": TABLE.assign(age=np.nan)}, "'age' is missing"),
        ({"covariates": TABLE.assign(age="old")}, "'age' must hold finite numbers"),
        ({"covariates": TABLE.assign(sex="X")}, r"holds \['X'\]"),
    ],
)
def test_refusals(given, message):
    model = ComBat().fit(X, site=SITE, covariates=TABLE)
    with pytest.raises(InputError, match=message):
        model.transform(X, **{"site": SITE, "covariates": TABLE} | given)


class OfOneSite(ComBat):
    """scikit-learn's checks give no sites."""

    def fit(self, X, y=None, site=None, covariates=None):
        return super().fit(X, y, np.zeros(np.asarray(X).shape[:1]))

    def transform(self, X, site=None, covariates=None):
        return super().transform(X, np.zeros(np.asarray(X).shape[:1]))


@estimator_checks.parametrize_with_checks([OfOneSite()])
def test_estimator_checks(estimator, check):
    check(estimator)
