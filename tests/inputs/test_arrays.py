import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from neuroprct import InputError, evaluate, predict
from neuroprct.inputs.digests import DIGEST_LENGTH
from neuroprct.inputs.loading import load_dataset, load_like
from neuroprct.layouts import load_layout
from tests.inputs.image_makers import BRAIN, contrasts, image, refusal

VALUES = np.random.default_rng(0).normal(size=(5, 3))
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])


def test_arrays_are_not_copied_and_digests_ignore_their_layout():
    values = np.random.default_rng(0).normal(size=(40, 20_000))
    digests = load_dataset(values).row_digests
    assert len(set(digests)) == 40
    for data in (values, np.asfortranarray(values), values.astype(np.float32), pd.DataFrame(values)):
        dataset = load_dataset(data)
        assert np.shares_memory(dataset.matrix, np.asarray(data))
        assert dataset.row_digests == digests
    assert load_dataset(values, keep=np.arange(40) >= 35).row_digests == digests[35:]


@pytest.mark.parametrize("offset", [1e9, 1e9 * np.arange(1, 31)], ids=["one", "one each"])
def test_a_large_offset_changes_neither_the_analysis_nor_who_is_recognised(offset):
    old, new = np.random.default_rng(0).normal(0, 0.1, (2, 20, 30))
    y = np.arange(20) % 2
    options = {"methods": "ttest", "classifiers": "lda", "cv": "4", "permutations": 0, "n_jobs": 1}
    old[y == 1, :5] += 0.3
    plain, shifted = (evaluate(old + shift, y, **options) for shift in (0, offset))
    assert_allclose(shifted.predictions["decision"], plain.predictions["decision"], atol=0.01)
    new[:2] = old[:2]
    found, expected = predict(shifted, new + offset), predict(plain, new)
    assert found.rows["in_training"].tolist() == ["same data"] * 2 + [""] * 18
    assert_allclose(found.predictions["decision"], expected.predictions["decision"], atol=0.01)
    within = [load_dataset(old + shift, standardize_within=y).matrix for shift in (0, offset)]
    assert_allclose(*within, atol=1e-3)


def test_a_memory_map_is_not_read_into_memory(tmp_path):
    mapped = np.memmap(tmp_path / "matrix", np.float64, "w+", shape=(100, 100_000))
    load_dataset(VALUES)
    tracemalloc.start()
    dataset = load_dataset(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dataset.matrix is mapped
    assert peak < mapped.nbytes / 10


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FRAME.assign(id=list("vwxyz")), "not numeric: id"),
        (FRAME.assign(b=[1, 2, 3, -np.inf, 5]), "row 3, column b"),
        (FRAME.set_axis(["a", "b", "a"], axis=1), "names: a"),
        (FRAME.reindex(range(6)), "missing in the rows 5"),
        (VALUES[0], "(3,)"),
        (np.ones((4, 3, 2)), "(4, 3, 2)"),
        (VALUES[:, :0], "(5, 0)"),
        (VALUES.astype(complex), "real numbers"),
        (VALUES.astype(str), "real numbers"),
        ([[1, 2], [3]], "one length"),
        ([], "no rows"),
        (None, "NoneType"),
        (sparse.csr_array(VALUES), "toarray"),
    ],
)
def test_bad_data_name_the_cause(data, cause):
    assert cause in refusal(data)


def test_missing_cells_stay_nan_and_are_counted():
    frame = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [True, False, True]})
    dataset = load_dataset(frame)
    assert_array_equal(dataset.matrix, [[1, 1], [np.nan, 0], [3, 1]])
    assert dataset.facts["missing_cells"] == 1


def test_image_options_are_refused_rather_than_ignored():
    assert "--smooth" in refusal(VALUES, smooth=4)


def test_rows_masked_elsewhere_get_their_maps_back():
    volumes = contrasts()
    dataset = load_dataset(volumes[:, BRAIN], mask=image(BRAIN))
    assert_array_equal(dataset.space.to_image(dataset.matrix[2]).dataobj, volumes[2])
    assert "3 columns" in refusal(VALUES, mask=image(BRAIN))


def test_new_tables_are_matched_by_name(tmp_path):
    trained = load_dataset(FRAME)
    trained.space.save(tmp_path)
    space = load_layout(tmp_path)
    again = load_like(space, FRAME[["c", "a", "b"]].assign(extra=1.0, id="text"))
    assert_array_equal(again.matrix, VALUES)
    assert [each[:DIGEST_LENGTH] for each in again.row_digests] == trained.row_digests
    with pytest.raises(InputError, match="absent: b"):
        load_like(space, FRAME[["a", "c"]])
    with pytest.raises(InputError, match="takes 3 features"):
        load_like(space, VALUES[:, :2])


def test_arrays_are_read_without_the_image_libraries():
    script = (
        "import sys; from neuroprct.inputs import array_study, new_rows; "
        "array_study.prepare_study([[1.0], [2.0]], [0, 1]); "
        "assert not {'nibabel', 'PIL', 'bs4', 'scipy.ndimage'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
