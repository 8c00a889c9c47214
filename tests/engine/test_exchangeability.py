"""Which labels may trade places, and what is said where none may."""

import numpy as np
import pytest

from neuroprct import evaluate
from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.design import Design
from neuroprct.core.design.exchangeability import Exchangeability
from neuroprct.core.run import Run
from tests.cohorts import planted
from tests.null_designs import DESIGNS

QUICK = {"methods": "ttest", "classifiers": "lda", "n_jobs": 1}


def shuffles(y, groups=None, count=200, **parts):
    design = Design.of(y, groups, **parts)
    exchangeability, random = Exchangeability.of(design, Run()), np.random.default_rng(0)
    return np.array([design.relabelled(exchangeability.draw(random)).y for _ in range(count)])


def test_whole_units_trade_labels_within_their_site():
    groups = np.repeat(np.arange(24), np.arange(24) % 3 + 1)
    sites, y = groups // 12, np.isin(groups, [0, 1, 2, *range(12, 21)])
    drawn = shuffles(y, groups, sites=sites)
    by_unit = drawn[:, np.searchsorted(groups, np.arange(24))]
    assert (drawn == by_unit[:, groups]).all()
    assert (by_unit.reshape(-1, 2, 12).sum(axis=2) == [3, 9]).all()
    np.testing.assert_allclose(by_unit.mean(axis=0), np.repeat([0.25, 0.75], 12), atol=0.1)


def test_shuffles_keep_the_link_with_a_confound():
    random = np.random.default_rng(0)
    age = random.normal(size=200)
    y = age + random.normal(size=200) > 0
    drawn = shuffles(y, confounds=Confounds.of_numbers(age[:, None]))
    np.testing.assert_allclose(drawn @ age, y @ age, rtol=0.05)
    assert (drawn != y).mean() > 0.2


def test_from_eight_units_on_labels_are_swapped_throughout():
    y, groups = np.tile([0, 0, 1, 1, 1, 0], 8).astype(bool), np.arange(48) // 6
    changed = (shuffles(y, groups) != y).reshape(-1, 8, 6)
    assert (changed.all(axis=2) == changed.any(axis=2)).all()
    np.testing.assert_allclose(changed.mean(axis=(0, 2)), 0.5, atol=0.12)


@pytest.mark.parametrize(("labels", "n_units"), [([0, 1, 1, 0], 4), ([0, 0, 1, 0], 10)])
def test_otherwise_blocks_move_whole_and_each_unit_keeps_its_counts(labels, n_units):
    y = np.tile(np.repeat(labels, 5), n_units).astype(bool)
    drawn = shuffles(y, np.arange(len(y)) // 20).reshape(-1, 4, 5)
    assert (drawn == drawn[:, :, :1]).all()
    assert (drawn.sum(axis=(1, 2)) == 5 * sum(labels)).all()
    assert len(np.unique(drawn[:, :, 0], axis=0)) == (6 if sum(labels) == 2 else 4)


def test_rows_in_random_order_move_singly():
    random = np.random.default_rng(0)
    y = np.concatenate([random.permutation(20) % 2 for _ in range(4)]).astype(bool)
    drawn = shuffles(y, np.arange(80) // 20)
    assert (drawn.reshape(-1, 20).sum(axis=1) == 10).all()
    np.testing.assert_allclose(drawn.mean(axis=0), 0.5, atol=0.13)


@pytest.mark.parametrize(
    ("options", "statement"),
    [
        ({"site": np.arange(40) % 2}, "all but fix the target"),
        ({"confounds": np.arange(40) + 100.0 * (np.arange(40) % 2)}, "all but fix the target"),
        ({"groups": np.arange(40) // 10, "order": np.arange(40) % 10 < 5}, "too few distinct shuffles"),
    ],
)
def test_a_design_that_allows_no_test_says_so_and_has_no_p_values(options, statement):
    options = dict(options)
    y = options.pop("order", np.arange(40) % 2)
    with pytest.warns(UserWarning, match=statement):
        results = evaluate(planted(20, 20).X, y, permutations=19, **QUICK, **options)
    assert results.performance[["p_value", "p_corrected"]].isna().all(axis=None)
    assert results["ttest"].features.p_value.isna().all()
    assert statement in " ".join(results.summary().split())


def test_one_order_of_conditions_is_named():
    X, groups = planted(20, 20).X, np.arange(40) // 4
    same, mixed = np.arange(40) // 2 % 2, (np.arange(40) // 2 + groups) % 2
    assert "same order" in evaluate(X, same, groups=groups, **QUICK).settings["cautions"][0]
    assert not evaluate(X, mixed, groups=groups, **QUICK).settings["cautions"]


@pytest.mark.parametrize(
    "title",
    [
        "age, quadratic",
        "the product of two numbers",
        "4 sites of unequal mean, noise and class mix",
        "8 runs of blocks",
    ],
)
def test_designs_built_to_fool_the_test_do_not(title):
    p_values = []
    for seed in range(12):
        X, y, options = DESIGNS[title](np.random.default_rng(seed), 0)
        results = evaluate(X, y, cv=2, permutations=9, **QUICK, **options)
        p_values.append(results.performance.p_value[0])
    assert np.mean(p_values) > 0.36
