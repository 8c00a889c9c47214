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


def of_a_number(y, groups=None, **parts):
    return Exchangeability.of(Design.of(y, groups, labels=(), **parts), Run())


def of_classes(y, groups=None, **parts):
    return Exchangeability.of(Design.of(y, groups, labels=range(max(y) + 1), **parts), Run())


def draws(exchangeability, count=200):
    random = np.random.default_rng(0)
    return np.array([exchangeability.draw(random).values for _ in range(count)])


def test_values_trade_within_sites_and_take_their_parts_along():
    y, sites = np.random.default_rng(0).normal(size=40), np.arange(40) // 20
    exchangeability = of_a_number(y, sites=sites)
    true = exchangeability.design.target
    drawn = exchangeability.draw(np.random.default_rng(1))
    assert (drawn.values != y).mean() > 0.8
    np.testing.assert_array_equal(np.sort(drawn.values.reshape(2, 20)), np.sort(y.reshape(2, 20)))
    np.testing.assert_array_equal(drawn.parts[drawn.values.argsort()], true.parts[y.argsort()])
    assert exchangeability.describe().endswith("values whole with others that shared their site.")


def test_a_number_keeps_the_spread_that_a_confound_gives_it():
    random = np.random.default_rng(0)
    age, dose = random.normal(size=(2, 300))
    y = dose + np.exp(0.6 * age) * random.normal(size=300)
    drawn = draws(of_a_number(y, confounds=Confounds.of_numbers(np.c_[age, dose])))
    np.testing.assert_allclose((drawn @ dose).mean(), y @ dose, rtol=0.1)
    np.testing.assert_allclose((np.abs(drawn - dose) @ age).mean(), np.abs(y - dose) @ age, rtol=0.2)


def test_ages_at_repeated_scans_trade_their_means_and_keep_their_intervals():
    groups = np.repeat(np.arange(24), np.arange(24) % 3 + 1)
    y = np.random.default_rng(0).uniform(20, 80, 24)[groups] + np.arange(48) - np.searchsorted(groups, groups)
    exchangeability = of_a_number(y, groups)
    drawn = draws(exchangeability, 20)
    np.testing.assert_allclose(np.diff(drawn)[:, np.diff(groups) == 0], 1)
    # The totals are the same only because each unit trades with one of its own size.
    totals = np.array([np.sort(np.bincount(groups, values)) for values in [y, *drawn]])
    np.testing.assert_allclose(totals - totals[0], 0, atol=1e-9)
    assert (np.abs(drawn - y) > 1e-9).mean() > 0.6
    assert exchangeability.obstacle is None and exchangeability.caveat is None


def test_ratings_are_reversed_about_a_traded_mean():
    random = np.random.default_rng(0)
    y = random.normal(size=(10, 12)) + random.normal(size=(10, 1))
    exchangeability = of_a_number(y.ravel(), np.arange(120) // 12)
    drawn = draws(exchangeability).reshape(-1, 10, 12)
    np.testing.assert_allclose(np.sort(drawn.mean(axis=2)) - np.sort(y.mean(axis=1)), 0, atol=1e-12)
    signs = (drawn - drawn.mean(axis=2, keepdims=True)) / (y - y.mean(axis=1, keepdims=True))
    np.testing.assert_allclose(signs * signs[:, :, :1], 1)
    np.testing.assert_allclose(signs.mean(axis=0), 0, atol=0.25)
    assert exchangeability.obstacle is None and exchangeability.caveat is None


def test_ratings_keep_their_link_with_motion():
    random = np.random.default_rng(0)
    motion = random.normal(size=(10, 12))
    motion = (motion - motion.mean(axis=1, keepdims=True)).ravel()
    y = motion + random.normal(size=120)
    drawn = draws(of_a_number(y, np.arange(120) // 12, confounds=Confounds.of_numbers(motion[:, None])))
    np.testing.assert_allclose((drawn @ motion).mean(), y @ motion, rtol=0.05)


def test_the_deviations_of_few_units_are_shifted_too():
    y = np.random.default_rng(0).normal(size=(3, 12))
    exchangeability = of_a_number(y.ravel(), np.arange(36) // 12).within_units()
    first_unit = draws(exchangeability, 400)[:, :12] - y[0].mean()
    expected = [sign * np.roll(y[0] - y[0].mean(), step) for sign in (1, -1) for step in range(12)]
    np.testing.assert_allclose(np.unique(first_unit.round(9), axis=0), np.unique(expected, axis=0), atol=1e-8)
    assert exchangeability.obstacle is None


def test_a_course_that_all_units_share_is_named_unless_it_is_a_confound():
    groups, trial = np.divmod(np.arange(200), 20)
    y = np.random.default_rng(0).normal(size=200) - trial / 8
    assert "same course" in of_a_number(y, groups).caveat
    assert of_a_number(y, groups, confounds=Confounds.of_numbers(trial[:, None] * 1.0)).caveat is None


def test_a_number_that_its_confounds_fix_has_no_test():
    age = np.random.default_rng(0).uniform(20, 80, 24)
    in_months = Confounds.of_numbers((12 * age).round()[:, None])
    assert "all but fix" in of_a_number(age, confounds=in_months).obstacle
    assert "all but fix" in of_a_number(np.arange(24) // 6 + age / 1000, sites=np.arange(24) // 6).obstacle
    groups, visit = np.divmod(np.arange(24), 3)
    assert (
        "all but fix"
        in of_a_number(visit / 10, groups, confounds=Confounds.of_numbers(visit[:, None])).obstacle
    )
    assert "too few distinct" in of_a_number(np.arange(12) == 0).obstacle
    assert of_a_number(age, confounds=Confounds.of_numbers((age + np.arange(24))[:, None])).obstacle is None


def test_classes_keep_their_link_with_each_of_two_confounds():
    random = np.random.default_rng(0)
    confounds = random.normal(size=(300, 2))
    y = (np.c_[2 * confounds, np.zeros(300)] + random.gumbel(size=(300, 3))).argmax(axis=1)
    drawn = draws(of_classes(y, confounds=Confounds.of_numbers(confounds)))
    assert (drawn != y).mean() > 0.2
    for label in range(3):
        sums = ((drawn == label) @ confounds).mean(axis=0)
        np.testing.assert_allclose(sums, (y == label) @ confounds, atol=6)


def test_many_labels_are_permuted_throughout_a_unit():
    random = np.random.default_rng(0)
    y = np.concatenate([np.repeat(random.permutation(8), 9) for _ in range(12)])
    exchangeability = of_classes(y, np.arange(len(y)) // 72)
    drawn = draws(exchangeability).reshape(-1, 8, 9)
    assert (drawn == drawn[:, :, :1]).all() and (np.sort(drawn[:, :, 0]) == np.arange(8)).all()
    np.testing.assert_allclose(drawn.mean(axis=0), 3.5, atol=0.2)
    assert "permuted throughout" in exchangeability.describe() and exchangeability.caveat is None


def test_conditions_keep_their_link_with_motion():
    groups, y = np.divmod(np.arange(120), 3)
    motion = np.random.default_rng(0).normal(size=120) + 1.5 * (y == 2)
    drawn = draws(of_classes(y, groups, confounds=Confounds.of_numbers(motion[:, None])))
    assert (np.sort(drawn.reshape(-1, 3)) == [0, 1, 2]).all() and (drawn != y).mean() > 0.2
    np.testing.assert_allclose(((drawn == 2) @ motion).mean(), (y == 2) @ motion, rtol=0.1)


def test_uneven_blocks_of_many_labels_move_whole():
    random = np.random.default_rng(0)
    y = np.concatenate([np.repeat(random.permutation([0, 0, 0, 1, 2]), 4) for _ in range(6)])
    drawn = draws(of_classes(y, np.arange(120) // 20)).reshape(-1, 5, 4)
    assert (drawn == drawn[:, :, :1]).all() and (np.sort(drawn[:, :, 0]) == [0, 0, 0, 1, 2]).all()


def test_what_limits_the_shuffles_of_many_classes_is_named():
    groups, y = np.divmod(np.arange(36), 3)
    assert "too few distinct shuffles of its labels (6)" in of_classes(y[:6], groups[:6]).obstacle
    assert "same order" in of_classes(y, groups).caveat
    assert "all but fix" in of_classes(y, sites=y).obstacle
    person, visit = np.divmod(np.arange(32), 2)
    assert "never share a unit" in of_classes(visit + 2 * (person % 2), person).caveat
