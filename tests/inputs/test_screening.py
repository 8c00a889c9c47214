"""Near-copies and outliers stop a run, and sound cohorts of many kinds do not."""

import os
import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from neuroprct import evaluate, evaluate_table, load_results, predict
from neuroprct.cli import main
from neuroprct.core.screening.column_sample import quantiles
from neuroprct.core.screening.near_copies import find_near_copies
from neuroprct.inputs.array_study import prepare_study
from tests.outputs.test_format_1 import FOLDER
from tests.studies import refusal, samples, write

QUICK = {"methods": "ttest", "classifiers": "lda", "n_jobs": 1}
FAULTS = {
    "larger": lambda row: row * 1000,
    "smaller": lambda row: row / 1000,
    "intercept": lambda row: row - 1024,
    "sign": lambda row: -row,
    "one block": lambda row: row * np.where(np.arange(row.shape[-1]) < row.shape[-1] / 8, 1000, 1),
}


def labels(n):
    return np.arange(n) % 2


def thickness(n=24, p=60, seed=0):
    """Positive measures with means and SDs of their own, and a clear effect."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(n, p))
    scores[:, :10] += 2 * labels(n)[:, None]
    return np.linspace(2, 3.5, p) + np.resize([0.1, 0.2, 0.15], p) * scores


def rescans(people, correlation, p=200):
    """A row of noise for each entry of `people`; one person's rows correlate as given."""
    random = np.random.default_rng(1)
    own = random.normal(size=(max(people) + 1, p))[people]
    return np.sqrt(correlation) * own + np.sqrt(1 - correlation) * random.normal(size=own.shape)


def lesions(random, n, smooth=0):
    voxels = np.indices((12, 12, 12)).reshape(3, -1).T
    distances = np.linalg.norm(voxels - random.uniform(2, 10, (n, 1, 3)), axis=2)
    maps = (distances < random.uniform(1.5, 4.5, (n, 1))).reshape(n, 12, 12, 12)
    return ndimage.gaussian_filter(maps.astype(float), (0, smooth, smooth, smooth)).reshape(n, -1)


def volumes(rows):
    """Images stored right to left, so that the matrix's columns are not in the mask's order."""
    return [
        nib.Nifti1Image(row.reshape(10, 8, 6).astype(np.float32), np.diag([-3.0, 3, 3, 1])) for row in rows
    ]


def named_rows(message):
    return sorted(int(number) for number in re.findall(r"row (\d+)", message))


def test_quantiles_ignore_missing_cells():
    values = np.random.default_rng(0).normal(size=(15, 6))
    values[values > 0.8] = np.nan
    expected = np.nanquantile(values, [0, 0.3, 0.5, 1], axis=0, method="nearest")
    np.testing.assert_array_equal(quantiles(values, [0, 0.3, 0.5, 1]), expected)


@pytest.mark.parametrize(
    ("repeated", "scans", "correlation"), [(20, 2, 0.5), (20, 4, 0.7), (20, 6, 0.9), (2, 2, 0.7), (1, 3, 0.8)]
)
def test_each_persons_scans_are_found(repeated, scans, correlation):
    people = np.concatenate([np.arange(20), np.repeat(np.arange(repeated), scans - 1)])
    values = rescans(people, correlation)
    found = find_near_copies(values, np.arange(len(people)))
    assert found.serious
    assert [rows.tolist() for rows in found.sets] == [
        np.flatnonzero(people == person).tolist() for person in range(repeated)
    ]
    assert not find_near_copies(values, people).sets


@pytest.mark.parametrize("n", [24, 2500])
def test_one_rescaled_copy_stops_a_cohort_of_any_size(n):
    data = thickness(n)
    data[17] = 1.05 * data[4] + 0.1
    assert named_rows(refusal(prepare_study, data, labels(n))) == [4, 17]


def test_lesions_that_were_drawn_twice_are_found():
    random = np.random.default_rng(0)
    maps = np.tile(lesions(random, 20), (2, 1))
    maps[random.random(maps.shape) < 0.02] = 0
    found = find_near_copies(maps, np.arange(40))
    assert found.serious
    assert all(len(set(rows % 20)) == 1 for rows in found.sets)


def test_a_few_repeats_in_a_large_cohort_are_only_noted():
    data = rescans([*range(199), 7], 0.8)
    assert named_rows(" ".join(prepare_study(data, labels(200)).record.notes)) == [7, 199]


def test_ids_do_not_vouch_for_near_copies_but_the_user_can(tmp_path):
    people = np.repeat(np.arange(12), 2)
    features = pd.DataFrame(rescans(people, 0.9)).add_prefix("M")
    table = pd.concat([samples(24, 0), features], axis=1).assign(person=people, couple=np.arange(24) % 12)
    options = {"target": "group", "positive": "patient", "features": "M*", "dry_run": True}
    path = write(table, tmp_path / "t.tsv")
    message = refusal(evaluate_table, path, **options)
    assert "row 2 (sub-01) and row 3 (sub-02)" in message
    assert "--groups none" in message
    assert "alike" not in " ".join(evaluate_table(path, groups="person", **options).record.notes)
    assert "different people, as asked" in evaluate_table(path, groups="none", **options).record.notes[-1]
    assert "--allow-near-copies" in refusal(evaluate_table, path, groups="couple", **options)
    assert evaluate_table(path, groups="couple", allow_near_copies=True, **options).record.n_units == 12
    assert "as asked" in evaluate(features, labels(24), groups="none", **QUICK).record.notes[-1]


SOUND = {
    "two features": lambda random, n: random.normal(size=(n, 2)),
    "strong classes": lambda random, n: (
        random.normal(size=(n, 80)) + 5 * np.outer(labels(n), np.arange(80) % 3)
    ),
    "sites": lambda random, n: (
        random.normal(size=(n, 80)) + 3 * random.normal(size=(4, 80))[np.arange(n) % 4]
    ),
    "rank two": lambda random, n: random.normal(size=(n, 2)) @ random.normal(size=(2, 30)),
    "correlated": lambda random, n: random.normal(size=(n, 100)).cumsum(axis=1),
    "skewed": lambda random, n: np.exp(random.normal(size=(n, 60)) + random.normal(0, 0.5, (n, 1))),
    "ratings": lambda random, n: np.round(random.normal(0, 0.6, (n, 15)) + random.normal(size=(n, 1))).clip(
        -2, 2
    ),
    "gaps": lambda random, n: np.where(random.random((n, 20)) < 0.3, np.nan, random.normal(size=(n, 20))),
    "lesions": lesions,
    "smoothed lesions": lambda random, n: lesions(random, n, smooth=1),
}


@pytest.mark.parametrize("kind", SOUND)
@pytest.mark.parametrize("n", [12, 40, 300])
def test_sound_cohorts_pass(kind, n):
    for seed in range(3):
        data = SOUND[kind](np.random.default_rng(seed), n)
        assert prepare_study(data, labels(n)).record.n_rows == n


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("rows", [[5], [2, 5, 20]])
def test_outliers_are_named(fault, rows):
    data = thickness()
    data[rows] = FAULTS[fault](data[rows])
    message = refusal(evaluate, data, labels(24), **QUICK)
    assert named_rows(message) == rows
    assert "allow_outliers=True" in message


@pytest.mark.parametrize("fault", [*FAULTS.values(), lambda row: row * -1000, lambda row: row - 66])
@pytest.mark.parametrize("background", [0, 200])
def test_an_outlying_image_is_named_although_it_shapes_the_mask(fault, background):
    rows = thickness(24, 480)
    rows[:, 480 - background :] = 0
    rows[5] = fault(rows[5])
    assert named_rows(refusal(prepare_study, volumes(rows), labels(24))) == [5]


def test_other_units_are_found_in_signed_sparse_and_standardised_data():
    random = np.random.default_rng(0)
    signed, sparse, runs = random.normal(size=(24, 200)), lesions(random, 24), thickness()
    signed[3] /= 1000
    sparse[3] *= 1000
    runs[3] *= 1000
    assert named_rows(refusal(prepare_study, signed, labels(24))) == [3]
    assert named_rows(refusal(prepare_study, sparse, labels(24))) == [3]
    assert named_rows(refusal(prepare_study, runs, labels(24), standardize_within=np.arange(24) // 8)) == [3]


@pytest.mark.parametrize("fault", ["larger", "smaller", "intercept", "sign"])
def test_one_new_image_far_from_training_stops_prediction(fault):
    # The means differ by many SDs, so a reference that mixed up its voxels would refuse sound images too.
    rows = thickness(25, 480) + np.linspace(0, 20, 480)
    results = evaluate(volumes(rows[:24]), labels(24), **QUICK)
    assert predict(results, volumes(rows[24:])).predictions.predicted.tolist() == [0]
    assert "far from the training rows" in refusal(predict, results, volumes(FAULTS[fault](rows[24:])))


def test_the_command_stops_and_can_be_told_to_go_on(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, first in ("old.tsv", 1), ("new.tsv", 31):
        table = samples(24, 12, seed=first, first=first)
        table.iloc[4, 4:] *= 1000
        write(table, tmp_path / name)
    run = "run old.tsv --target group --positive patient --features M* --method ttest --jobs 1 --out a"
    run += " --permutations 0"
    for command, name in (run, "sub-05"), ("predict a new.tsv --out b", "sub-35"):
        assert main(command.split()) == 2
        assert f"row 6 ({name})" in capsys.readouterr().err
        assert main([*command.split(), "--allow-outliers"]) == 0
        assert f"row 6 ({name})" in capsys.readouterr().out
    assert "row 6 (sub-05)" in Path("a/report.html").read_text("utf-8")
    assert load_results("a").record.options["allow_outliers"] is True


def test_without_a_reference_the_models_means_reveal_other_units():
    assert load_results(FOLDER).record.reference is None
    results = evaluate(thickness(), labels(24), methods="ispca", classifiers="lda", n_jobs=1)
    results.record.reference = None
    new = thickness(4, seed=1)
    assert predict(results, new).predictions.predicted.tolist() == [0, 1, 0, 1]
    new[2] *= 255
    assert named_rows(refusal(predict, results, new)) == [2]


def test_every_site_of_abide_can_be_predicted_from_the_others():
    folder = Path(os.environ.get("NEUROPRCT_TEST_DATA", "absent"), "abide")
    if not folder.is_dir():
        pytest.skip("needs NEUROPRCT_TEST_DATA")
    people = pd.read_csv(folder / "labels.tsv", sep="\t")
    values = pd.read_csv(folder / "features.tsv", sep="\t", index_col=0).to_numpy(float)
    for site in people.site.unique():
        new = (people.site == site).to_numpy()
        reference = prepare_study(values[~new], people.group[~new], positive="autism").record.reference
        found = reference.compare(values[new][:, reference.columns])
        assert not (found.far | found.rescaled).any()
