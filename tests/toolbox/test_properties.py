"""What must not change a result, and what must."""

import numpy as np
import pytest

from neuroprct import evaluate, toolbox
from neuroprct.core.row_sets import RowSets
from tests.cohorts import planted
from tests.toolbox.calls import LOO_CALLS, B, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:loo=1", "ignore:.*selected no feature")
seeds = pytest.mark.parametrize("seed", range(3))
names = pytest.mark.parametrize("name", LOO_CALLS)


@seeds
@names
def test_units_of_measurement_change_nothing(name, seed):
    sample, random = planted(11, 13, seed=seed), np.random.default_rng(seed)
    # Principal components depend on the features' relative scales, so there all get the same one.
    scale = 10 ** random.uniform(-6, 6, 1 if name == "isPCA" else 60) * random.choice([-1, 1], 60)
    moved = (sample.X + random.uniform(-1e4, 1e4, 60)) * scale
    assert_same(LOO_CALLS[name](moved, sample.y, True), LOO_CALLS[name](sample.X, sample.y, True))


@seeds
@names
def test_column_order_changes_only_the_order_of_fsel(name, seed):
    sample, order = planted(seed=seed), np.random.default_rng(seed).permutation(60)
    expected = LOO_CALLS[name](sample.X, sample.y, True)
    if name != "isPCA":
        expected = expected._replace(fsel=expected.fsel[order])
    assert_same(LOO_CALLS[name](sample.X[:, order], sample.y, True), expected)


@seeds
@names
@pytest.mark.parametrize("loo", [0, 1])
def test_swapped_labels_swap_the_votes(name, loo, seed):
    sample = planted(10, 15, seed=seed)
    plain = LOO_CALLS[name](sample.X, sample.y, True, loo=loo)
    swapped = LOO_CALLS[name](sample.X, ~sample.y, False, loo=loo)
    assert_same(swapped, plain._replace(class_=~plain.class_, gis=~plain.gis))


@names
def test_pat_changes_only_which_class_is_positive(name):
    sample = planted(10, 15, effect=0.8)
    first, second = (LOO_CALLS[name](sample.X, sample.y, pat) for pat in (True, False))
    np.testing.assert_array_equal(first.class_, second.class_)
    np.testing.assert_array_equal(first.effic[:, :7], second.effic[:, [2, 3, 0, 1, 4, 6, 5]])


@seeds
def test_the_building_blocks_ignore_scale_order_and_labels(seed):
    sample, random = planted(seed=seed), np.random.default_rng(seed)
    X, y, order, scale = sample.X, sample.y, random.permutation(60), 10 ** random.uniform(-3, 3, 60)
    changed = (X * scale + 5)[:, order]
    for select in (
        lambda X, y: toolbox.pLR(X, y, 8),
        lambda X, y: toolbox.stability_pLR(X, y, B, 5),
        lambda X, y: toolbox.stability_pLDA(X, y, B, 0.35, 1e-7).perc,
    ):
        assert 0 < select(X, y).mean() < 1
        np.testing.assert_array_equal(select(changed, ~y), select(X, y)[order])

    m1, m2, s = X[y].mean(axis=0), X[~y].mean(axis=0), X.var(axis=0)
    v = toolbox.pLDA(m1, m2, s, 1, 1e-7).v
    assert 0 < np.count_nonzero(v) < 60
    other = toolbox.pLDA((m2 * scale)[order], (m1 * scale)[order], (s * scale**2)[order], 1, 1e-7).v
    np.testing.assert_allclose(other, -(v / scale)[order])
    np.testing.assert_array_equal(
        toolbox.classifiers(changed[16:], changed[:16], ~y[:16], [1, 2]),
        ~toolbox.classifiers(X[16:], X[:16], y[:16], [1, 2]),
    )
    np.testing.assert_allclose(
        toolbox.isPCA_reduc(3 * X[:, order] + 5, 4).Xred, 3 * toolbox.isPCA_reduc(X, 4).Xred
    )


def test_float32_far_from_zero_gains_no_component():
    X = (10_000 + 5 * planted().X).astype(np.float32)
    assert toolbox.isPCA_eig(X - X.mean(axis=0), 0).V.shape == (60, 23)


GRIDS = {
    "pLDA": (
        lambda X, y, loo, lam, prob: toolbox.classif_pLDA_loo(X, y, True, [1, 2], loo, 1e-7, lam, prob, B),
        [0.15, 0.2, 0.25, 0.3, 0.35],
    ),
    "pLR": (
        lambda X, y, loo, lam, prob: toolbox.classif_pLR_loo(X, y, True, [1, 2], loo, lam, prob, B),
        [2, 3, 4, 5, 5.5],
    ),
}


@pytest.mark.parametrize("loo", [0, 1])
@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_is_its_single_settings_from_one_pass(name, loo, monkeypatch):
    sample, (call, lams), probs, passes = planted(), GRIDS[name], [0.5, 0.6, 0.7], []
    scores = RowSets.scores
    monkeypatch.setattr(RowSets, "scores", lambda sets, run: passes.append(len(sets)) or scores(sets, run))
    grid = call(sample.X, sample.y, loo, lams, probs)
    assert passes == [B if loo else 2 * B]
    assert grid.effic.shape == (5, 3, 2, 8)

    def at(*place):
        return [values if field == "gis" else values[place] for field, values in grid._asdict().items()]

    for i, j in np.ndindex(5, 3):
        assert_same(call(sample.X, sample.y, loo, lams[i], probs[j]), at(i, j))
    assert_same(call(sample.X, sample.y, loo, lams, probs[1]), at(slice(None), 1))
    assert_same(call(sample.X, sample.y, loo, lams[:1], probs), at(slice(1)))


def test_fsel_of_the_biased_scheme_is_perc():
    sample = planted()
    X, y, lams = sample.X, sample.y, [0.2, 0.4]
    biased = toolbox.classif_pLDA_loo(X, y, True, 1, 1, 1e-7, lams, 0.5, B, random_state=3)
    perc, nit = toolbox.stability_pLDA(X, y, B, lams, 1e-7, random_state=3)
    np.testing.assert_array_equal(biased.fsel, perc, strict=True)
    np.testing.assert_array_equal(biased.nit[:, 0], nit, strict=True)


def test_the_seed_decides_and_the_threads_do_not():
    sample = planted(p=3000, n_planted=100)
    one, same, other = (
        toolbox.classif_pLR_loo(
            sample.X, sample.y, True, [1, 2], 0, 5, 0.6, B, random_state=seed, n_jobs=jobs
        )
        for seed, jobs in [(1, 1), (1, 2), (2, 1)]
    )
    assert_same(one, same)
    assert (one.fsel != other.fsel).any()


def test_it_is_the_engine_of_evaluate():
    sample = planted(9, 17, effect=0.9)
    settings = {"plda.lam": 0.35, "plda.prob": 0.6, "plda.n_pairs": B}
    results = evaluate(sample.X, sample.y, methods="plda", settings=settings, balance=False)
    ours = LOO_CALLS["pLDA"](sample.X, sample.y, True)
    np.testing.assert_array_equal(ours.class_.ravel(), results.predictions["predicted"])
    np.testing.assert_array_equal(ours.fsel, results["plda"].fsel)


def test_only_the_biased_scheme_finds_signal_in_noise():
    noise = [planted(15, 15, p=2000, effect=0, seed=seed) for seed in range(10)]
    honest, biased = (
        np.mean([toolbox.classif_Ttest_nsel_loo(s.X, s.y, True, [1, 2], 50, loo).effic[:, 4] for s in noise])
        for loo in (0, 1)
    )
    assert honest < 0.6
    assert biased > 0.95
