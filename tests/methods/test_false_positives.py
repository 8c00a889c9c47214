import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest, SelectorMixin

from neuroprct import evaluate
from neuroprct.cli import main
from neuroprct.inference.false_positives import with_shuffled
from neuroprct.results.results import load_results
from tests.cohorts import KINDS, planted


class MostVariable(SelectorMixin, BaseEstimator):
    """Ignores the label, so no shuffle changes its choice."""

    def fit(self, X, y):
        self.variances_ = X.var(axis=0)
        return self

    def _get_support_mask(self):
        return self.variances_ > np.median(self.variances_)


def test_the_overlay_shuffles_only_its_columns_and_leaves_the_matrix_alone():
    sample, columns = planted(), np.array([3, 17, 18])
    sample.X[:, 18] = sample.X[:, 17]
    sample.X.setflags(write=False)
    cohort = with_shuffled(sample.cohort, columns, np.random.default_rng(0))
    whole = cohort.block(slice(None))
    np.testing.assert_array_equal(np.flatnonzero((whole != sample.X).any(axis=0)), columns)
    np.testing.assert_array_equal(np.sort(whole, axis=0), np.sort(sample.X, axis=0))
    assert (whole[:, 17] != whole[:, 18]).any()
    for asked in slice(10, 18), slice(30, 60), np.array([0, 3, 18, 59]):
        np.testing.assert_array_equal(cohort.stored(asked), whole[:, asked])


def test_a_difference_within_units_is_shuffled_away_too():
    sample = KINDS["paired"](0)
    sample.X[:, :40] += 10 * sample.y[:, None]
    values = with_shuffled(sample.cohort, np.arange(40), np.random.default_rng(0)).block(slice(40))
    assert abs((values[sample.y] - values[~sample.y]).mean()) < 1.5


def test_the_share_is_each_selectors_own_error_rate():
    sample = planted(15, 15, 3000, effect=2, n_planted=2500)
    methods = {
        "loose": "ttest",
        "top": SelectKBest(k=15),
        "blind": MostVariable(),
        "none": "none",
        "ispca": "ispca",
    }
    found = evaluate(
        sample.X,
        sample.y,
        methods=methods,
        classifiers="lda",
        cv=3,
        settings={"loose.alpha": 0.3},
        false_positives=True,
    )
    facts = {name: found[name].facts for name in methods}
    assert facts["loose"]["features_shuffled"] == np.ceil(found["loose"].stable.sum() / 10)
    assert facts["loose"]["false_positive_share"] == pytest.approx(0.3, abs=0.08)
    assert (facts["top"]["false_positive_share"], facts["top"]["features_shuffled"]) == (0, 10)
    assert facts["blind"]["false_positive_share"] == 1
    assert "false_positive_share" not in facts["none"] | facts["ispca"]


def test_it_changes_no_other_result():
    sample = KINDS["missing and confounded"](0)
    options = {"methods": ["lasso", "plr"], "confounds": sample.confounds, "settings": {"lasso.n_pairs": 10}}
    options["settings"] |= {"lasso.prob": 0.4}
    plain, more = (evaluate(sample.X, sample.y, false_positives=on, **options) for on in (False, True))
    assert plain.predictions.equals(more.predictions)
    assert "false_positive_share" not in plain["lasso"].facts
    assert max(more[name].facts["false_positive_share"] for name in ("lasso", "plr")) < 0.5


def test_the_command_reports_it(tmp_path):
    sample = planted(p=300)
    header = ",".join(["label", *(f"f{number}" for number in range(300))])
    np.savetxt(
        tmp_path / "t.csv", np.column_stack([sample.y, sample.X]), "%.4g", ",", header=header, comments=""
    )
    options = "--target label --features f* --method b-scors --classifier lda --false-positives --quiet"
    options += " --permutations 0"
    assert not main(["run", str(tmp_path / "t.csv"), *options.split(), "--out", str(tmp_path / "out")])
    assert 0 <= load_results(tmp_path / "out")["b-scors"].facts["false_positive_share"] < 0.5
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "selected again" in page and "chance level" in page and "exploratory" in page
