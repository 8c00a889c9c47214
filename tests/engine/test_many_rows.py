"""What thousands of rows switch on gives the same results, without n x n copies or eigenvectors."""

import tracemalloc
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from neuroprct import evaluate, predict, voxelwise_test
from neuroprct.core.adjust import confounds
from neuroprct.core.adjust.confounds import Confounds, Regression
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.pca import components
from neuroprct.core.ridge import conjugate_gradients
from neuroprct.core.ridge import folds as ridge_folds
from neuroprct.core.run import Run
from neuroprct.core.sums import gram
from neuroprct.inference import voxelwise
from neuroprct.validation.schemes import LeaveOneOut, scheme_for
from tests.engine.test_targets import cohort_of, prepared, ridge, validate

SCHEMES = pytest.mark.parametrize("scheme", [LeaveOneOut(), scheme_for(5, None)], ids=["loo", "5"])


@pytest.fixture
def iterated(monkeypatch):
    """Ridge always iterates. This lists how many folds converged in each batch."""
    counts = []

    def counting(*given):
        solved = conjugate_gradients.conjugate_gradients(*given)
        counts.append(len(solved))
        return solved

    monkeypatch.setattr(ridge_folds, "ROWS_TO_ITERATE", 0)
    monkeypatch.setattr(ridge_folds, "FLOAT32_FROM", 0)
    monkeypatch.setattr(ridge_folds, "conjugate_gradients", counting)
    return counts


def correlated(kind, fault=""):
    cohort = cohort_of(kind, fault, n=100, p=400)
    random = np.random.default_rng(1)
    shared = (random.normal(size=(100, 30)) / np.arange(1, 31)) @ random.normal(size=(30, 400))
    return replace(cohort, matrix=(cohort.matrix + 2 * shared + 1000).astype(np.float32).astype(float))


def assert_is_ridge(validation):
    cohort = validation.cohort
    decisions = (
        validation.decisions[0][:, 0] if cohort.design.y.dtype.kind == "f" else validation.decisions[0]
    )
    for fold, outcome in list(zip(validation.folds, validation.outcomes, strict=True))[:5]:
        X = prepared(cohort, fold.train)[:, np.unpackbits(outcome.kept, count=cohort.n_features) > 0]
        expected = ridge(X / X[fold.train].std(axis=0, ddof=1), cohort.design.y, fold.train)[fold.test]
        np.testing.assert_allclose(decisions[fold.test], expected, atol=1e-4 * cohort.design.y.std())


@SCHEMES
@pytest.mark.parametrize("kind", ["number", "classes"])
@pytest.mark.parametrize(("method", "fault"), [("none", ""), ("ttest", "confounds"), ("none", "gaps")])
def test_conjugate_gradients_reach_scikit_learns_ridge(kind, method, fault, scheme, iterated):
    validation = validate(correlated(kind, fault), method, "ridge", scheme)
    assert sum(iterated) == len(validation.folds) + 1
    assert_is_ridge(validation)


def test_folds_that_do_not_converge_are_solved_directly(iterated, monkeypatch):
    monkeypatch.setattr(conjugate_gradients, "MOST_PASSES", 2)
    assert_is_ridge(validate(correlated("number"), "none", "ridge", scheme_for(5, None)))
    assert iterated == [0] * 6


def test_the_iterated_final_model_is_the_direct_one(request):
    cohort = correlated("number", "confounds")
    (direct,) = validate(cohort, "ttest", "ridge").final.models
    request.getfixturevalue("iterated")
    (model,) = validate(cohort, "ttest", "ridge").final.models
    np.testing.assert_allclose(model.weights, direct.weights, atol=1e-4 * np.abs(direct.weights).max())


def test_held_out_rows_and_ages_leave_no_trace_in_the_iterations(iterated):
    cohort = correlated("number", "confounds")
    train = np.arange(80)
    scheme = scheme_for([(train, np.arange(80, 100))], None)
    X = cohort.matrix.copy()
    X[81:] *= 1e6
    y = np.where(np.arange(100) < 80, cohort.design.y, -cohort.design.y)
    other = Cohort(X, Design.of(y, labels=(), confounds=cohort.design.confounds))
    first, second = (validate(own, "none", "ridge", scheme).decisions[0][80, 0] for own in (cohort, other))
    assert iterated[0] == 1
    assert first == second


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("wild", [1, 1e30])
def test_a_gram_matrix_in_tiles_is_the_same_on_any_threads(precision, wild, monkeypatch):
    monkeypatch.setattr(gram, "TILE", 16)
    cohort = cohort_of("number", n=70, p=150)
    cohort.matrix[3] *= wild
    columns = np.arange(0, 150, 2)
    centre, scale = np.random.default_rng(0).random((2, 75))
    one, two = (gram.gram_matrix(cohort, columns, centre, scale, Run(n_jobs=n), precision) for n in (1, 2))
    rows = (cohort.matrix[:, columns] - centre) * scale
    lengths = np.linalg.norm(rows, axis=1)
    assert (one == two).all()
    assert (one == one.T).all()
    assert np.abs((one - rows @ rows.T) / np.outer(lengths, lengths)).max() < 10 * np.finfo(precision).eps


@SCHEMES
@pytest.mark.parametrize(("kind", "classifier"), [("number", "ridge"), ("classes", "ridge"), ("two", "svm")])
def test_ispca_finds_no_eigenvectors_for_ridge_or_the_svm(kind, classifier, scheme, monkeypatch):
    cohort = cohort_of(kind, "confounds", n=40, p=90)
    with monkeypatch.context() as patch:
        patch.setattr(components._SharedGram, "_decompose", None)
        lazy = validate(cohort, "ispca", classifier, scheme)

    def written_out(self, index, residualiser, products):
        return components._from_scores(cohort, *self._project(self.folds[index], residualiser, products))

    monkeypatch.setattr(components._SharedGram, "_without_scores", written_out)
    eager = validate(cohort, "ispca", classifier, scheme)
    assert [own.nsel for own in lazy.outcomes] == [own.nsel for own in eager.outcomes]
    assert lazy.final.nsel == eager.final.nsel == 40 - 1 - 2
    np.testing.assert_allclose(lazy.decisions, eager.decisions, atol=1e-6)
    for part in ("weights", "confound_weights", "intercept"):
        found, expected = (getattr(own.final.models[0], part) for own in (lazy, eager))
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_ispca_counts_no_component_for_a_repeated_row():
    cohort = cohort_of("number", n=30, p=90)
    cohort.matrix[1] = cohort.matrix[0]
    validation = validate(cohort, "ispca", "ridge")
    assert [own.nsel for own in validation.outcomes] == [28, 28] + [27] * 28
    assert validation.final.nsel == 28


def test_every_final_model_of_ispca_separates_its_training_rows():
    cohort = cohort_of("two", n=40, p=90)
    y = cohort.design.y
    results = evaluate(cohort.matrix, y, methods="ispca", classifiers=["lda", "svm", "ridge"], cv=5)
    found = predict(results, cohort.matrix + 1e-3).predictions
    for _, own in found.groupby("classifier"):
        assert ((own.decision > 0) == y).all()


def test_the_confounds_of_many_sets_are_not_all_written_out(monkeypatch):
    random = np.random.default_rng(0)
    numbers = Confounds.of_numbers(random.normal(size=(400, 10)))
    given = numbers.with_category(np.eye(4)[np.r_[3, np.arange(399) % 3]])  # one row has a level of its own
    inside = ~np.eye(400, dtype=bool)
    weights = random.normal(size=(2, 400))
    monkeypatch.setattr(confounds, "DESIGN_CELLS", 2**15)
    tracemalloc.start()
    regression = Regression(given, inside)
    sums = regression.sums(weights)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 400 * given.values.nbytes / 2
    assert regression.rank.tolist() == [12] + [13] * 399
    assert not regression.design(0)[0, 10:].any()
    own_rows = given.values[:-1]
    np.testing.assert_allclose(sums[-1], weights[:, :-1] @ (own_rows - own_rows.mean(axis=0)))


def test_large_batches_of_the_voxelwise_test_give_the_same_p_values(monkeypatch):
    cohort = cohort_of("number", n=40, p=64)
    mask = nib.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4))
    usual = voxelwise_test(cohort.matrix, cohort.design.y, mask=mask, permutations=300)
    monkeypatch.setattr(voxelwise, "MANY_ROWS", 0)
    large = voxelwise_test(cohort.matrix, cohort.design.y, mask=mask, permutations=300)
    np.testing.assert_allclose(large.null_max_tfce, usual.null_max_tfce, rtol=1e-5)
    np.testing.assert_array_equal(large.p_max_t, usual.p_max_t)
