"""The shortcuts that make permutations fast give what plain NumPy gives."""

import numpy as np
import pandas as pd
import pytest

from neuroprct import StabilityPLDA, StabilityPLR, evaluate
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.scaling.many_grams import Transposed
from neuroprct.core.stability import shared_votes
from neuroprct.core.stability.votes import count_votes, stable_selections
from neuroprct.core.sums.gram import gram_matrix
from tests.cohorts import planted

LAYOUTS = {
    "rows": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "columns": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1],
    "a slice": lambda X: X[:, 3:-2],
    "big-endian": lambda X: X.astype(">f4"),
    "integers": lambda X: (10 * X).astype(np.int16),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_rows", "n_sets"), [(21, 1), (21, 6), (150, 7)])
def test_scores_of_any_sets_in_any_storage(layout, n_rows, n_sets):
    random = np.random.default_rng(0)
    X = LAYOUTS[layout](random.normal(size=(n_rows, 43)) + 5)
    y = np.arange(n_rows) % 2 == 0
    pool = Pool(Cohort(X, Design.of(y)), np.arange(n_rows))
    members = random.random((n_sets, n_rows)) < 0.7
    scores = RowSets(pool, members).scores(Run())
    for inside, own in zip(pool.inside(members), scores, strict=True):
        positive, negative = X[inside & y].astype(float), X[inside & ~y].astype(float)
        within = len(positive) * positive.var(axis=0) + len(negative) * negative.var(axis=0)
        difference = positive.mean(axis=0) - negative.mean(axis=0)
        np.testing.assert_allclose(own, np.abs(difference) / np.sqrt(within), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("n_rows", [5, 16, 41])
@pytest.mark.parametrize(("precision", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-10)])
def test_gram_matrices_of_scaled_columns(n_rows, precision, tolerance):
    random = np.random.default_rng(0)
    X = (random.normal(size=(n_rows, 700)) + 1e4).astype(np.float32)
    X[random.random(X.shape) < 0.05] = np.nan
    centre = random.normal(size=700) + 1e4
    scale = random.random(700) * (random.random(700) < 0.6)
    scaled = np.nan_to_num((X - centre) * scale)
    used = np.flatnonzero(scale)
    terms = used, centre[used], scale[used]
    cohort = Cohort.of(X, Design.of(np.arange(n_rows) % 2))
    np.testing.assert_allclose(
        Transposed(X).gram(*terms, precision), scaled @ scaled.T, atol=tolerance, rtol=0
    )
    # `gram_matrix` rounds the centre, which shifts all rows alike.
    error = gram_matrix(cohort, *terms, Run(), precision) - scaled @ scaled.T
    centring = np.eye(n_rows) - 1 / n_rows
    np.testing.assert_allclose(centring @ error @ centring, 0, atol=tolerance)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_gram_matrix_of_several_blocks_in_any_storage(layout, monkeypatch):
    monkeypatch.setattr("neuroprct.core.sums.gram.GRAM_CELLS", 7 * 600)
    random = np.random.default_rng(0)
    X = LAYOUTS[layout](random.normal(size=(7, 1500)) + 5)
    centre, scale = random.random((2, X.shape[1]))
    cohort = Cohort(X, Design.of(np.arange(7) % 2))
    scaled = (X - centre) * scale
    one, two = (gram_matrix(cohort, np.arange(X.shape[1]), centre, scale, Run(n_jobs=n)) for n in (1, 2))
    np.testing.assert_allclose(one, scaled @ scaled.T, rtol=1e-12)
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("n_halves", [1, 2, 7, 255, 256, 301])
def test_packed_votes_are_counted_exactly(n_halves):
    random = np.random.default_rng(0)
    votes = random.random((n_halves, 203)) < np.linspace(0, 1, 203)
    packed = np.packbits(votes, axis=1)
    assert count_votes(packed, 203).tolist() == votes.sum(axis=0).tolist()

    used = random.random((4, n_halves)) < 0.5
    used[:, 0] = used[0] = True
    folds = [Fold(np.arange(24))] * 4
    for prob in 0.25, 1:
        fits = stable_selections(packed, used, prob, planted(p=203).cohort, folds, Run())
        for fit, own in zip(fits, used, strict=True):
            assert fit.columns.tolist() == np.flatnonzero(votes[own].sum(axis=0) >= prob * own.sum()).tolist()


@pytest.fixture
def scorings(monkeypatch):
    """Grows by one each time that half-samples are scored."""
    calls = []
    apply_rules = shared_votes.apply_rules
    monkeypatch.setattr(shared_votes, "apply_rules", lambda *args: calls.append(1) or apply_rules(*args))
    return calls


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"settings": {"plr.penalty": [0.4, 0.6]}}], ids=str)
def test_plr_gives_the_same_whether_or_not_plda_scores_for_it(options):
    sample = planted(10, 15, p=100)
    together = evaluate(sample.X, sample.y, methods=["plda", "plr"], permutations=3, **options)
    alone = evaluate(sample.X, sample.y, methods="plr", permutations=3, **options)
    assert (together["plr"].selected != alone["plr"].selected).nnz == 0
    nulls = together.tables["permutations"].query("method == 'plr'").reset_index(drop=True)
    pd.testing.assert_frame_equal(nulls, alone.tables["permutations"])


@pytest.mark.parametrize(
    ("plr", "room", "expected"),
    [(StabilityPLR(), 2**27, 3), (StabilityPLR(), 0, 6), (StabilityPLR(random_state=5), 2**27, 6)],
)
def test_the_same_half_samples_are_scored_once_if_there_is_room(plr, room, expected, scorings, monkeypatch):
    monkeypatch.setattr(shared_votes, "WAITING_BYTES", room)
    sample = planted()
    evaluate(sample.X, sample.y, methods=[StabilityPLDA(), plr], permutations=2, n_jobs=1)
    assert len(scorings) == expected


@pytest.mark.parametrize(
    "options", [{"harmonize": "combat"}, {"harmonize": "combat", "cv": 3}, {"cv": "site"}]
)
def test_folds_with_their_own_matrix_share_votes_between_methods_only(options, scorings):
    sample = planted(12, 12, p=100)
    site = np.arange(24) % 3
    X = sample.X * (1 + site[:, None] / 2) + site[:, None]
    options = options | {"site": site} | ({"cv": site} if options.get("cv") == "site" else {})
    alone = evaluate(X, sample.y, methods="plr", **options)
    n_scorings = len(scorings)
    together = evaluate(X, sample.y, methods=["plda", "plr"], **options)
    assert len(scorings) == 2 * n_scorings
    assert (together["plr"].selected != alone["plr"].selected).nnz == 0


def test_a_shuffled_cohort_keeps_nothing_that_the_true_labels_gave():
    cohort = planted().cohort
    Pool(cohort, np.arange(24))
    assert cohort.shared
    assert not cohort.relabelled(cohort.design.target.take(np.arange(24)[::-1])).shared
