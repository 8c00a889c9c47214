import numpy as np
import pytest

from neuroprct import InputError, StabilityLasso, evaluate
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso import paths as lasso_paths
from neuroprct.core.run import Run
from neuroprct.core.stability.error_bounds import error_bounds, least_prob
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.validation.schemes import LeaveOneOut
from tests.cohorts import KINDS, planted
from tests.methods import lasso_oracle

RUN = Run(seed=3)
SHARES = np.array([0.7, 0.3, 0.1])
UNIQUE = [kind for kind in KINDS if kind not in ("binary", "tied")]
"""Cohorts on which the lasso has one solution, so that two solvers must agree."""


def halves_of(sample, n_pairs, rows=None):
    cohort = sample.cohort
    return HalfSamples.draw(Pool(cohort, np.arange(cohort.n_rows) if rows is None else rows), n_pairs, RUN)


def votes_of(halves, weakness=1.0, run=RUN):
    """(halves, penalties, features) booleans."""
    paths, features = lasso_paths.lasso_paths(halves, SHARES, weakness, run), halves.pool.cohort.n_features
    return np.array([[np.isin(np.arange(features), selected) for selected in path] for path in paths])


@pytest.mark.parametrize("weakness", [1, 0.5])
@pytest.mark.parametrize("kind", UNIQUE)
def test_folds_vote_as_scikit_learn_would(kind, weakness):
    sample = KINDS[kind](0)
    cohort, halves = sample.cohort, halves_of(sample, 4)
    shares = 0.2 ** np.array([0.5, 1])
    weak = [np.unpackbits(lasso_paths.weakened(cohort, half, RUN))[:60] for half in range(8)]
    assert 0.4 < np.mean(weak) < 0.6 and (weak[0] != weak[1]).any()
    votes = np.array(
        [
            lasso_oracle.path(sample, rows, shares, np.where(own, weakness, 1))
            for rows, own in zip(halves.pool.inside(halves.members), weak, strict=True)
        ]
    )
    folds = [*LeaveOneOut().folds(cohort.design, RUN), Fold.whole(cohort)]
    method = StabilityLasso(0.2, n_penalties=2, weakness=weakness, prob=0.5, n_pairs=4)
    fits = list(method.fit_folds(cohort, folds, RUN))
    assert fits[0].nsel
    for fit, used in zip(fits, halves.used_by(folds), strict=True):
        np.testing.assert_array_equal(np.unpackbits(fit.kept)[:60], votes[used].mean(0).max(0) >= 0.5)
    np.testing.assert_allclose(fits[-1].notes["path"].toarray(), votes.mean(0))
    assert fits[-1].notes["q"] == pytest.approx(votes.any(1).sum(1).mean())


def wide(change, seed=0):
    sample, random = planted(14, 14, 5000, seed=seed), np.random.default_rng([seed, 1])
    sample.confounds = random.normal(size=(28, 2))
    change(sample, random)
    return sample


def _set(**parts):
    return lambda sample, random: vars(sample).update(
        {name: make(sample, random) for name, make in parts.items()}
    )


WIDE = {
    "offset float32": _set(X=lambda s, r: (1e4 + 5 * s.X).astype(np.float32), confounds=lambda s, r: None),
    "any units": _set(X=lambda s, r: s.X * 10.0 ** r.integers(-60, 60, 5000)),
    "mostly confound": _set(X=lambda s, r: s.X + 1e5 * s.confounds[:, :1]),
    "missing": _set(X=lambda s, r: np.where(r.random(s.X.shape) < 0.1, np.nan, s.X)),
    "lesions": _set(X=lambda s, r: (s.X[:, r.integers(0, 300, 5000)] > 1).astype(np.uint8)),
    "nearly all constant": _set(X=lambda s, r: s.X * (np.arange(5000) % 500 == 1)),
    "one column repeated": _set(X=lambda s, r: np.where(np.arange(5000) < 50, s.X, s.X[:, :1])),
    "a wild row": _set(X=lambda s, r: s.X * np.where(np.arange(28) == 0, 1e6, 1)[:, None]),
    "constant": _set(X=lambda s, r: np.ones_like(s.X)),
}


@pytest.mark.parametrize("kind", WIDE)
def test_working_sets_find_the_solution_on_all_features(kind, monkeypatch):
    halves = halves_of(wide(WIDE[kind]), 4, np.arange(26))
    screened = votes_of(halves, 0.7)
    monkeypatch.setattr(lasso_paths, "FEW_FEATURES", 10**6)
    assert screened.any(axis=2).all() == (kind != "constant")
    np.testing.assert_array_equal(screened, votes_of(halves, 0.7))


def test_working_sets_agree_with_scikit_learn():
    sample = wide(WIDE["offset float32"])
    halves = halves_of(sample, 1)
    theirs = [lasso_oracle.path(sample, rows, SHARES) for rows in halves.pool.inside(halves.members)]
    assert np.any(theirs, axis=2).all()
    np.testing.assert_array_equal(votes_of(halves), theirs)


@pytest.mark.parametrize("kind", ["offset float32", "lesions", "missing"])
def test_working_sets_do_not_leak(kind):
    sample = wide(WIDE[kind])
    sample.X = sample.X.astype(np.float32)
    halves = halves_of(sample, 5)
    without = ~halves.pool.inside(halves.members)[:, 0]
    before = votes_of(halves)
    sample.X[0] = 1e6 * np.random.default_rng(1).normal(size=5000)
    after = votes_of(halves_of(sample, 5))
    np.testing.assert_array_equal(before[without], after[without])
    assert (before[~without] != after[~without]).any()


def test_threads_batches_and_storage_change_nothing(monkeypatch):
    sample = wide(WIDE["lesions"])
    expected = votes_of(halves_of(sample, 4), 0.7)
    monkeypatch.setattr(lasso_paths, "SCREEN_CELLS", 15_000)
    monkeypatch.setattr("neuroprct.core.lasso.problem.TRANSPOSED_BYTES", 0)
    sample.X = np.asfortranarray(sample.X)
    np.testing.assert_array_equal(votes_of(halves_of(sample, 4), 0.7, Run(RUN.seed, 3)), expected)


@pytest.mark.parametrize("weakness", [1, 0.8])
def test_the_default_threshold_bounds_false_selections(weakness):
    sample = planted(30, 30, 1500, n_planted=12)
    fitted = StabilityLasso(weakness=weakness, n_pairs=30).fit(sample.X, sample.y)
    support = fitted.get_support()
    assert support[:12].sum() >= 6 and support[12:].sum() <= 1
    np.testing.assert_array_equal(support, fitted.perc_ >= fitted.prob_)
    np.testing.assert_allclose(fitted.path_.toarray().max(axis=0), fitted.perc_)
    assert fitted.penalties_[-1] == pytest.approx(0.1)


def test_the_least_threshold():
    # stabs gives r-concave bounds of 0.26 and 0.17 for these; no threshold suits 15 of 20 features.
    assert least_prob(100, 5, 50, 0.27, 0.95) == pytest.approx(0.6, abs=0.025)
    assert least_prob(1000, 50, 50, 0.17, 0.95) == pytest.approx(0.9, abs=0.025)
    assert error_bounds(10**5, 60, least_prob(10**5, 60, 100, 3, 0.9), 100)["r_concave"] <= 3
    assert least_prob(20, 15, 50, 1, 0.9) == 0.9


def test_results_hold_the_path_and_the_bounds():
    sample = planted(20, 20, 800, effect=1.6, n_planted=4)
    found = evaluate(sample.X, sample.y, methods="lasso", classifiers="lda", settings={"lasso.n_pairs": 20})
    result = found["lasso"]
    path = result.tables["stability_path"]
    best = path.groupby("feature")["perc"].max()
    np.testing.assert_allclose(best, result.perc[best.index])
    assert set(np.flatnonzero(result.stable)) <= set(best.index) and path["penalty"].nunique() == 10
    assert result.facts["error_bounds"]["r_concave"] <= 1
    assert result.facts["error_bounds"]["n_selected"] == result.stable.sum() > 0
    assert found.performance["accuracy"].item() > 0.8


@pytest.mark.parametrize(
    ("p", "settings", "note"), [(10, {}, "A larger penalty"), (300, {"lasso.prob": 1}, "under the threshold")]
)
def test_a_selection_that_says_little_is_explained(p, settings, note):
    sample = planted(20, 20, p, effect=2 * (p == 10), n_planted=2)
    with pytest.warns(UserWarning, match=note):
        evaluate(sample.X, sample.y, methods="lasso", settings=settings | {"lasso.n_pairs": 10})


def test_a_grid_gives_what_its_settings_give_alone():
    cohort, method = planted().cohort, StabilityLasso(n_pairs=5)
    grid = [{"prob": prob, "penalty": penalty} for prob in (0.3, 0.6) for penalty in (0.2, 0.6)]
    folds = LeaveOneOut().folds(cohort.design, RUN)[:3]
    together = [[fit.kept.tolist() for fit in fits] for fits in method.fit_grid(grid, cohort, folds, RUN)]
    alone = [
        [fit.kept.tolist() for fit in method.with_setting(own).fit_folds(cohort, folds, RUN)] for own in grid
    ]
    assert together == alone and len(set(map(str, alone))) == 4


@pytest.mark.parametrize(
    "setting",
    [
        {"penalty": 1},
        {"weakness": 0},
        {"prob": 0},
        {"n_penalties": 0},
        {"n_pairs": 2.5},
        {"false_selections": 0},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        StabilityLasso(**setting).fit(planted().X, planted().y)
