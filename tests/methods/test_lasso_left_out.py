"""Folds that start from their pool's saturated lasso select what they would on their own."""

import numpy as np
import pytest

from neuroprct.core.folds import Pool
from neuroprct.core.lasso.left_out import LeftOutLassos
from neuroprct.core.lasso.problem import Lasso, lasso_rows, selected_by_any
from neuroprct.core.lasso.simplex import Guess, Simplex
from tests.cohorts import KINDS, Sample, planted, planted_target
from tests.methods import lasso_oracle
from tests.methods.test_lasso import AWKWARD


def leaving_out(sample, n_units=1):
    """The pool of all rows, and folds that each withhold so many units. The last fold withholds none."""
    cohort = sample.cohort
    pool = Pool(cohort, np.arange(cohort.n_rows))
    fold_of_unit = np.arange(len(pool.units)) // n_units
    return pool, fold_of_unit != np.arange(fold_of_unit[-1] + 2)[:, None]


def together(sample, n_units=1):
    values = np.ascontiguousarray(sample.X.T, float)
    found = LeftOutLassos(*leaving_out(sample, n_units)).saturated(np.arange(len(values)), values)
    return [kept.tolist() for kept in found]


def alone(sample, n_units=1):
    pool, members = leaving_out(sample, n_units)
    values = np.ascontiguousarray(sample.X.T, float)
    outputs = range(len(pool.cohort.design.target.columns))
    by_output = [lasso_rows(pool.cohort, pool.inside(members), output) for output in outputs]
    by_fold = zip(*by_output, strict=True)
    return [selected_by_any([Lasso(rows, values).saturated() for rows in own]).tolist() for own in by_fold]


@pytest.fixture
def solved_afresh(monkeypatch):
    solved, solve = [], Lasso.saturated
    monkeypatch.setattr(Lasso, "saturated", lambda lasso: solved.append(lasso) or solve(lasso))
    return solved


def with_a_site_of_one():
    """Without its one row, the site's column is constant, so that fold has a confound less."""
    sample = planted(p=240)
    sample.confounds = np.column_stack([np.arange(24) == 5, np.arange(24) < 12]).astype(float)
    return sample


def with_features_of_one_row():
    sample = planted(p=240)
    sample.X[:, :24] = np.eye(24)
    sample.X[:, 24:30] = 3
    return sample


SHARING = {
    "two classes": lambda: planted(20, 20, 400),
    "a wide subspace": lambda: planted(p=3000),
    "a large offset": lambda: Sample(planted(p=240).X + 1e6, planted().y),
    "a number": lambda: planted_target("number", p=360),
    "paired": lambda: KINDS["paired"](0),
    "confounded": lambda: KINDS["confounded"](0),
    "a site of one": with_a_site_of_one,
    "features of one row": with_features_of_one_row,
}


@pytest.mark.parametrize("n_units", [1, 2])
@pytest.mark.parametrize("kind", SHARING)
def test_nearly_every_guess_is_proved_and_is_scikit_learns_selection(kind, n_units, solved_afresh):
    sample = SHARING[kind]()
    found = together(sample, n_units)
    assert len(solved_afresh) <= 1
    pool, members = leaving_out(sample, n_units)
    for kept, rows in zip(found, pool.inside(members), strict=True):
        assert kept == lasso_oracle.survivors(sample, rows, np.arange(sample.X.shape[1])).tolist()


def test_each_of_three_classes_starts_from_its_own_lasso(solved_afresh):
    sample = planted_target("classes", p=500)
    found = together(sample)
    assert len(solved_afresh) <= 1
    assert found == alone(sample)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_cohort(kind):
    sample = KINDS[kind](1)
    assert together(sample) == alone(sample)


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_columns(kind):
    for seed in range(6):
        sample = planted(*[(4, 4), (14, 17)][seed % 2], p=120, seed=seed)
        sample = Sample(AWKWARD[kind](sample.X, sample.y).astype(float), sample.y)
        if seed % 3 == 0:
            sample.confounds = np.random.default_rng(seed).normal(size=(len(sample.y), 1))
        assert together(sample, 1 + seed // 3) == alone(sample, 1 + seed // 3)


def test_features_that_are_copies_only_within_a_fold_tie_there():
    sample = planted(p=60)
    sample.X = np.hstack([sample.X, sample.X])
    sample.X[leaving_out(sample)[0].place == 0, 60:] = np.random.default_rng(1).normal(size=60)
    found = together(sample)
    assert max(found[0]) < 60 <= max(found[1])
    assert found == alone(sample)


@pytest.mark.parametrize("n_changed", [5, 240])
@pytest.mark.parametrize("distance", [1, 1e3, 1e9, np.nan])
def test_a_withheld_row_does_not_change_its_folds_selection(distance, n_changed):
    """A far row can make the confounds seem to explain a feature wholly, but only in the pool."""
    sample, random = planted(p=240), np.random.default_rng(1)
    sample.confounds = random.normal(size=(24, 2))
    before = together(sample)
    withheld = leaving_out(sample)[0].place == 0
    sample.X[withheld, :n_changed] = distance * random.normal(size=n_changed)
    sample.confounds[withheld] = np.nan_to_num(distance) * random.normal(size=2)
    after = together(sample)
    assert after[0] == before[0] and after[1] != before[1]
    assert after == alone(sample)


def with_another_feature(X, y, features, signs):
    """Any such features fit perfectly, and these are their signs, but the fit is not the cheapest."""
    features = np.append(features[1:], np.setdiff1d(np.arange(240), features)[0])
    return features, np.sign(np.linalg.pinv(X[:, features]) @ y)


MISTAKES = {
    "none": lambda X, y, features, signs: (features, signs),
    "another feature": with_another_feature,
    "a feature twice": lambda X, y, features, signs: (features[[1, *range(1, len(signs))]], signs),
    "a feature less": lambda X, y, features, signs: (features[1:], signs[1:]),
    "another sign": lambda X, y, features, signs: (features, np.append(-signs[0], signs[1:])),
    "opposite signs": lambda X, y, features, signs: (features, -signs),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_no_wrong_guess_is_proved_even_with_an_exact_inverse(mistake, monkeypatch, solved_afresh):
    sample, guess = planted(p=240), Simplex.guess

    def mistaken(simplex, costs, withheld):
        X, y = lasso_oracle.standardised(sample, sample.cohort.design.row_order[~withheld])
        features, signs = MISTAKES[mistake](X, y, *guess(simplex, costs, withheld)[:2])
        inverse = np.zeros((30, 24))
        inverse[: len(features), : len(y)] = np.linalg.pinv(X[:, features] * signs, rtol=1e-9)
        return Guess(features, signs, inverse)

    monkeypatch.setattr(Simplex, "guess", mistaken)
    found = together(sample)
    assert len(solved_afresh) == (0 if mistake == "none" else len(found))
    assert found == alone(sample)
