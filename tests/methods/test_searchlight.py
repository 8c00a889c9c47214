import nibabel as nib
import numpy as np
import pytest
from nilearn.decoding import SearchLight
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from neuroprct import DiagonalLDA, InputError, LinearSVM, Searchlight, evaluate
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.spatial.inner_splits import InnerSplits
from neuroprct.core.spatial.spheres import Tile, tiles
from neuroprct.validation import schemes
from tests import oracle
from tests.cohorts import KINDS, planted

COORDS = 3.0 * np.argwhere(np.ones((3, 4, 5)))
"""Places for the 60 features of the shared cohorts."""


def volumes(shape, n_positive, n_negative, effect):
    """Smooth noise, with an effect in one corner block: rows, labels, and which voxels have it."""
    random = np.random.default_rng(0)
    y = random.permutation(np.arange(n_positive + n_negative) < n_positive)
    noise = ndimage.gaussian_filter(random.normal(size=(len(y), *shape)), (0, 0.6, 0.6, 0.6), mode="wrap")
    region = np.zeros(shape, bool)
    region[1:4, 1:4, 1:4] = True
    return noise / noise.std() + effect * y[:, None, None, None] * region, y, region


def as_image(data, affine):
    return nib.Nifti1Image(np.moveaxis(data, 0, -1), affine)


def folds_of(cohort):
    return [*schemes.LeaveOneOut().folds(cohort.design, Run()), Fold.whole(cohort)]


class SampleScaler(StandardScaler):
    """Divides by the SD over n - 1."""

    def transform(self, X):
        return super().transform(X) * np.sqrt(1 - 1 / self.n_samples_seen_)


@pytest.mark.parametrize(
    ("classifier", "theirs", "cv", "scoring"),
    [
        ("lda", DiagonalLDA(n_jobs=1), 5, "accuracy"),
        ("lda", DiagonalLDA(n_jobs=1), StratifiedKFold(3, shuffle=True, random_state=0), "balanced_accuracy"),
        (
            LinearSVM(0.5),
            make_pipeline(SampleScaler(), SVC(kernel="linear", C=0.5, class_weight="balanced", tol=1e-6)),
            KFold(3),
            "accuracy",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Use a custom estimator")
def test_scores_are_nilearns(classifier, theirs, cv, scoring):
    data, y, _ = volumes((4, 4, 4), 13, 18, 1)
    affine, mask = np.diag([2.0, 2, 4, 1]), np.random.default_rng(1).random(data.shape[1:]) < 0.7
    expected = SearchLight(
        nib.Nifti1Image(mask.astype(np.uint8), affine), radius=4, estimator=theirs, cv=cv, scoring=scoring
    ).fit(as_image(data, affine), y.astype(int))
    assert np.ptp(expected.scores_[mask]) > 0.15

    ours = Searchlight(np.argwhere(mask) * [2, 2, 4], radius=4, classifier=classifier, cv=cv, scoring=scoring)
    np.testing.assert_allclose(ours.fit(data[:, mask], y).scores_, expected.scores_[mask], atol=1e-9)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_spheres_hold_exactly_the_points_within_the_radius(n_axes):
    coords = np.random.default_rng(0).normal(size=(900, n_axes)) * 10
    found = np.zeros((900, 900), int)
    for centres in tiles(coords, 300):
        tile = Tile(np.ascontiguousarray(coords.T), centres, 5.0)
        for batch in map(tile.by_nearest_neighbour, tile.batches()):
            found[centres[batch]] += tile.spheres(batch).sums(np.eye(900)[tile.columns]).astype(int)
    np.testing.assert_array_equal(found, cdist(coords, coords) <= 5 * (1 + 1e-6))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("classifier", ["lda", "svm"])
def test_scores_are_those_of_a_plain_loop_over_spheres(classifier, kind):
    sample = KINDS[kind](0)
    cohort, decide = sample.cohort, getattr(oracle, f"{classifier}_decisions")
    splits = list(GroupKFold(3).split(sample.X, sample.y, cohort.design.units))
    (fit,) = Searchlight(COORDS, radius=3, classifier=classifier, cv=splits).fit_folds(
        cohort, [Fold.whole(cohort)], Run()
    )
    centres, expected = np.arange(0, 60, 5), np.zeros(12)
    for train, test in splits:
        rows = oracle.adjust(sample.X, train, sample.confounds)
        for index, inside in enumerate(cdist(COORDS[centres], COORDS) <= 3):
            decisions = decide(rows[test][:, inside], rows[train][:, inside], sample.y[train])
            expected[index] += np.mean((decisions > 1e-5) == sample.y[test]) / 3
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(fit.notes["scores"][centres], expected, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("classifier", ["lda", "svm"])
def test_a_held_out_unit_leaves_no_trace(classifier, kind):
    method = Searchlight(COORDS, radius=3, classifier=classifier, n_features=12)
    cohort = KINDS[kind](1).cohort
    folds = folds_of(cohort)
    before = list(method.fit_folds(cohort, folds, Run()))
    assert len({fit.kept.tobytes() for fit in before}) > 3
    for index in 0, 7:
        sample = KINDS[kind](1)
        sample.X, held = sample.X.astype(float), folds[index].test
        for values in sample.X, sample.confounds:
            if values is not None:
                values[held] = 1e6 * np.random.default_rng(0).normal(size=values[held].shape)
        after = list(method.fit_folds(sample.cohort, folds, Run()))
        np.testing.assert_array_equal(before[index].kept, after[index].kept)


@pytest.mark.parametrize("kind", ["odd", "paired", "repeated"])
def test_leave_one_out_shares_fifteen_models_and_keeps_units_whole(kind):
    cohort = KINDS[kind](0).cohort
    folds = folds_of(cohort)
    splits = InnerSplits.of(cohort, folds, 5)
    assert len(splits.trains) == 15
    rows = np.concatenate(splits.tests)
    models = np.repeat(np.arange(15), [len(test) for test in splits.tests])
    for fold, counted in zip(folds, splits.by_fold, strict=True):
        assert sorted(rows[np.concatenate(counted)]) == fold.train.tolist()
        for own in counted:
            (model,) = set(models[own])
            assert np.isin(splits.trains[model], fold.train).all()
            assert not np.isin(
                cohort.design.units[rows[own]], cohort.design.units[splits.trains[model]]
            ).any()


def test_a_shared_fold_keeps_the_best_centres_of_its_own_splits():
    sample = planted(15, 15)
    folds = folds_of(sample.cohort)
    fit = list(Searchlight(COORDS, radius=3, n_features=9).fit_folds(sample.cohort, folds, Run()))[4]
    parts = [test for _, test in StratifiedKFold(5).split(sample.X, sample.y)]
    unaware = np.concatenate([part for part in parts if 4 not in part])
    own = [(np.setdiff1d(unaware, part), np.setdiff1d(part, 4)) for part in parts]
    scores = Searchlight(COORDS, radius=3, cv=own).fit(sample.X, sample.y).scores_
    np.testing.assert_array_equal(fit.columns, np.sort(np.argsort(-scores, kind="stable")[:9]))


def test_leave_one_out_on_noise_stays_at_chance():
    scores = []
    for seed in range(25):
        sample = planted(10, 10, effect=0, seed=seed)
        method = Searchlight(COORDS, radius=3, n_features=5)
        results = evaluate(sample.X, sample.y, methods=method, classifiers="lda", n_jobs=1)
        scores.append(results.performance["accuracy"].item())
    assert 0.4 < np.mean(scores) < 0.57


@pytest.mark.parametrize("classifier", ["lda", "svm"])
def test_images_give_a_map_that_peaks_in_the_planted_region(classifier):
    data, y, region = volumes((9, 9, 8), 15, 15, 1.5)
    affine = np.diag([-3.0, 3, 3, 1])
    settings = {"searchlight.classifier": classifier, "searchlight.radius": 3, "searchlight.n_features": 27}
    mask = nib.Nifti1Image(np.ones(region.shape, np.uint8), affine)
    one, two = (
        evaluate(
            as_image(data, affine), y, mask=mask, methods="searchlight", settings=settings, cv=4, n_jobs=n
        )
        for n in (1, 2)
    )
    maps = one["searchlight"].maps
    assert maps["accuracy"][region.ravel()].mean() > 0.75 and abs(np.median(maps["accuracy"]) - 0.5) < 0.07
    assert ndimage.binary_dilation(region).ravel()[maps["stable"]].mean() > 0.9
    assert one.performance["accuracy"].min() > 0.85
    assert one.predictions.equals(two.predictions)
    np.testing.assert_array_equal(maps["accuracy"], two["searchlight"].maps["accuracy"])


def test_only_the_svm_sees_neighbours_that_separate_together():
    random, y = np.random.default_rng(0), np.arange(60) % 2 == 0
    X = random.normal(size=(60, 20))
    X[:, 8:10] = 4 * random.normal(size=(60, 1)) + 0.1 * X[:, 8:10] + np.outer(y, [1, -1])
    lda, svm = (Searchlight(np.arange(20), radius=1, classifier=name).fit(X, y) for name in ("lda", "svm"))
    assert svm.scores_[8:10].min() > 0.85 > 0.75 > lda.scores_[8:10].max()


def test_by_name_empty_spheres_score_a_half_and_are_not_kept_at_unequal_classes():
    data, y, _ = volumes((5, 5, 12), 8, 24, 0)
    data[..., 3:] = 0
    mask = nib.Nifti1Image(np.ones(data.shape[1:], np.uint8), np.eye(4))
    settings = {"searchlight.radius": 1, "searchlight.n_features": 200}
    results = evaluate(
        as_image(data, np.eye(4)), y, mask=mask, methods="searchlight", settings=settings, cv=4
    )
    maps = {name: values.reshape(data.shape[1:]) for name, values in results["searchlight"].maps.items()}
    assert (maps["accuracy"][..., 4:] == 0.5).all()
    assert maps["stable"][..., :3].all() and not maps["stable"][..., 3:].any()


def test_a_huge_value_spoils_only_the_spheres_that_hold_it():
    sample = planted()
    before = Searchlight(COORDS, radius=3).fit(sample.X, sample.y).scores_
    sample.X[5, 0] = 1e30
    far = cdist(COORDS[:1], COORDS)[0] > 3
    for_far = Searchlight(COORDS, radius=3).fit(sample.X, sample.y).scores_[far]
    np.testing.assert_array_equal(for_far, before[far])


def test_progress_shows_while_folds_that_run_side_by_side_are_still_at_work():
    data, y, _ = volumes((16, 16, 12), 8, 8, 0)
    method, seen = Searchlight(np.argwhere(np.ones(data.shape[1:])), radius=1, classifier="svm"), []
    evaluate(
        data.reshape(16, -1),
        y,
        methods=method,
        cv=4,
        n_jobs=2,
        progress=lambda task, done: seen.append(done) if task == "searchlight" else None,
    )
    # Four folds and the final model are a fifth each, so this is early in the first of them.
    assert 0 < min(filter(None, seen)) < 0.1 and seen == sorted(seen) and seen[-1] == 1


def test_a_table_is_refused():
    sample = planted()
    with pytest.raises(InputError, match=r"searchlight: .*columns of a table"):
        evaluate(sample.X, sample.y, methods="searchlight")


def test_fit_warns_of_missing_coords_and_of_a_radius_below_the_voxel_size():
    sample = planted()
    with pytest.warns(UserWarning, match="points on a line"):
        Searchlight().fit(sample.X, sample.y)
    with pytest.warns(UserWarning, match="in mm, not voxels"):
        Searchlight(COORDS, radius=2).fit(sample.X, sample.y)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"radius": 0}, "radius must be"),
        ({"classifier": "forest"}, "classifier must be"),
        ({"classifier": SVC()}, "classifier must be"),
        ({"classifier": LinearSVM(-1)}, "C must be"),
        ({"scoring": "auc"}, "scoring must be"),
        ({"coords": COORDS.T}, r"shape \(3, 60\)"),
        ({"coords": COORDS * np.nan}, "missing or infinite"),
        ({"cv": 1}, "from 2 to 11"),
        ({"cv": 12}, "from 2 to 11"),
        ({"cv": "loo"}, "cv must be"),
        ({"cv": LeaveOneOut()}, "splits a unit"),
        ({"cv": [([0, 1], [99])]}, "does not fit"),
        ({"cv": [([], [0])]}, "both classes"),
    ],
)
def test_impossible_settings_are_refused_with_the_reason(setting, reason):
    sample = KINDS["paired"](0)
    with pytest.raises(InputError, match=reason):
        Searchlight(**{"coords": COORDS} | setting).fit(sample.X, sample.y, sample.groups)
