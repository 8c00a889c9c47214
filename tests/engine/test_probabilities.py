"""Probabilities from held-out decisions, their Brier score and their calibration curve."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve as sklearn_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.utils.class_weight import compute_sample_weight

from neuroprct.core.design.probabilities import Calibration, brier_score, calibration_curve


def fitted(classes, decisions, units=None):
    return Calibration.fitted(classes, decisions, np.arange(len(classes)) if units is None else units)


def two_classes(n_negative, n_positive, distance=1.5):
    """Normal decisions, whose true log odds for equally common classes are `distance` times the decision."""
    classes = np.repeat([0, 1], [n_negative, n_positive])
    return classes, np.random.default_rng(0).normal(distance * (classes - 0.5))


def many_classes(sizes):
    """The true probabilities for equally common classes are softmax(1.5 * decisions)."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return classes, np.random.default_rng(0).normal(1.5 * np.eye(len(sizes))[classes])


def test_a_large_study_gives_the_logistic_regression_of_equally_common_classes():
    classes, decisions = two_classes(4000, 800)
    found = fitted(classes, decisions).probabilities(decisions)[:, 1]
    peer = LogisticRegression(C=1e6, fit_intercept=False, class_weight="balanced")
    peer.fit(decisions[:, None], classes)
    np.testing.assert_allclose(found, peer.predict_proba(decisions[:, None])[:, 1], atol=0.003)
    np.testing.assert_allclose(found, expit(1.5 * decisions), atol=0.02)


def test_many_classes_get_their_true_probabilities():
    classes, decisions = many_classes([2000, 500, 1000, 500])
    found = fitted(classes, decisions).probabilities(decisions)
    np.testing.assert_allclose(found, softmax(1.5 * decisions, axis=1), atol=0.03)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_array_equal(found.argmax(axis=1), decisions.argmax(axis=1))


@pytest.mark.parametrize("scale", [1e-9, 1e4, 1e12])
def test_the_scale_of_the_decisions_does_not_matter(scale):
    classes, decisions = two_classes(20, 20)
    expected = fitted(classes, decisions).probabilities(decisions)
    found = fitted(classes, scale * decisions).probabilities(scale * decisions)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_twelve_people_give_no_certainty_however_many_rows_they_have():
    classes, decisions = two_classes(6, 6, distance=20)
    new = np.array([-1e9, 0, 10, 1e9])
    found = fitted(classes, decisions).probabilities(new)[:, 1]
    np.testing.assert_allclose(found[[0, 1, 3]], [1 / 14, 0.5, 13 / 14])
    assert 0.8 < found[2] < 13 / 14
    rows = np.repeat(np.arange(12), np.arange(1, 13))
    repeated = fitted(classes[rows], decisions[rows], rows).probabilities(new)[:, 1]
    np.testing.assert_allclose(repeated, found, atol=0.005)


@pytest.mark.parametrize("factor", [-1, 0], ids=["below chance", "all ties"])
@pytest.mark.parametrize("study", [two_classes(30, 20), many_classes([20, 10, 10])], ids=["two", "three"])
def test_useless_decisions_give_even_odds(study, factor):
    classes, decisions = study
    found = fitted(classes, factor * decisions).probabilities(decisions)
    np.testing.assert_allclose(found, 1 / found.shape[1])


def test_a_class_that_was_never_tested_gives_even_odds():
    classes, decisions = two_classes(0, 20)
    np.testing.assert_allclose(fitted(classes, decisions).probabilities(decisions), 0.5)


def test_one_wild_decision_does_not_flatten_the_rest():
    classes, decisions = two_classes(50, 50)
    wild = np.append(1e9, decisions[1:])
    assert fitted(classes, wild).slope == pytest.approx(fitted(classes, decisions).slope, rel=0.15)


@pytest.mark.parametrize("study", [two_classes(30, 10), many_classes([20, 5, 10])], ids=["two", "three"])
def test_the_brier_score_is_scikit_learns_with_balanced_weights(study):
    pytest.importorskip("sklearn", minversion="1.7", reason="its Brier score took one column before")
    classes, decisions = study
    probabilities = fitted(classes, decisions).probabilities(decisions)
    weights = compute_sample_weight("balanced", classes)
    expected = brier_score_loss(classes, probabilities, sample_weight=weights)
    assert brier_score(classes, probabilities) == pytest.approx(expected)
    assert np.isnan(brier_score(classes[:3], probabilities[:3]))


def test_the_curve_is_scikit_learns_and_ignores_how_common_a_class_is():
    classes, decisions = two_classes(100, 100)
    probabilities = fitted(classes, decisions).probabilities(decisions)
    found = calibration_curve(classes, probabilities, np.arange(200))
    np.testing.assert_allclose(found[:, [1, 0]].T, sklearn_curve(classes, probabilities[:, 1]))
    rows = np.r_[0:100, 0:100, 0:200]  # each negative unit three times
    np.testing.assert_allclose(calibration_curve(classes[rows], probabilities[rows], rows), found)
