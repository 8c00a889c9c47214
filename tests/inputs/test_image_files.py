import gzip
import hashlib
import json
import shutil
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neuroprct import InputError, VoxelMasker
from neuroprct.core.run import Run
from neuroprct.inputs.loading import check_files, load_dataset, load_like
from neuroprct.inputs.row_count import count_rows
from tests.inputs.image_makers import (
    AFFINE,
    BRAIN,
    SHAPE,
    contrasts,
    image,
    images,
    in_space_order,
    refusal,
    series,
    write,
)

ORIENTATIONS = [
    np.column_stack([axes, signs]) for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nii.bz2", ".img", ".hdr", ".img.gz", ".mgz"])
def test_formats_give_the_same_rows_and_true_checksums(tmp_path, suffix):
    volumes = contrasts()
    paths = write(tmp_path, volumes, suffix)
    dataset = load_dataset(paths, run=Run(n_jobs=2))
    assert_array_equal(in_space_order(dataset), volumes[:, BRAIN])
    assert dataset.row_names == list(map(str, paths))
    assert dataset.row_digests == load_dataset(images(volumes)).row_digests
    expected = {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in tmp_path.iterdir()}
    assert {file["path"]: file["sha256"] for file in dataset.files} == expected
    json.dumps(dataset.facts)


def test_storage_details_are_read_as_nibabel_reads_them(tmp_path):
    volumes = contrasts(6) + 5
    scaled = nib.Nifti1Image(volumes[0], AFFINE, dtype=np.int16)
    big_endian = nib.Nifti1Image(volumes[1], AFFINE, nib.Nifti1Header(endianness=">"))
    others = [nib.Nifti2Image(volumes[2].astype(float), AFFINE), volumes[3][..., None], *volumes[4:]]
    paths = write(tmp_path, [scaled, big_endian, *others], ".nii")
    content = bytearray(paths[4].read_bytes())
    content[112:120] = np.full(2, np.nan, np.float32).tobytes()  # slope and intercept
    paths[4].write_bytes(content)
    content = paths[5].read_bytes()
    paths[5] = tmp_path / "pieces.nii.gz"
    paths[5].write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    assert nib.load(paths[0]).dataobj.slope != 1
    expected = np.float32([nib.load(path).get_fdata().ravel() for path in paths])
    assert_array_equal(in_space_order(load_dataset(paths)), expected)


@pytest.mark.parametrize("options", [{}, {"smooth": 5, "resample": 4}])
def test_storage_order_never_changes_the_matrix(options):
    clean = images(contrasts(3))
    expected = load_dataset(clean, **options)
    painted = nib.as_closest_canonical(expected.space.to_image(in_space_order(expected)[0]))
    for turn in ORIENTATIONS:
        first = clean[0].as_reoriented(turn)
        dataset = load_dataset([first, clean[1], clean[2].as_reoriented(ORIENTATIONS[29])], **options)
        assert_array_equal(dataset.matrix, expected.matrix)
        back = dataset.space.to_image(in_space_order(dataset)[0])
        assert nib.aff2axcodes(back.affine) == nib.aff2axcodes(first.affine)
        assert_allclose(nib.as_closest_canonical(back).affine, painted.affine, atol=1e-6)
        assert_array_equal(nib.as_closest_canonical(back).dataobj, painted.dataobj)


def test_rounded_affines_are_one_grid():
    volumes = contrasts()
    rounded = AFFINE.copy()
    rounded[:3] += 1e-5
    dataset = load_dataset([*images(volumes[:5]), image(volumes[5], rounded)])
    assert_array_equal(in_space_order(dataset), volumes[:, BRAIN])


@pytest.mark.parametrize(("cell", "change"), [((0, 3), 0.5), ((1, 1), 0.02), ((0, 1), 0.02)])
def test_the_image_on_another_grid_is_named_even_if_first(tmp_path, cell, change):
    volumes = contrasts()
    moved = AFFINE.copy()
    moved[cell] += change
    message = refusal(write(tmp_path, [image(volumes[0], moved), *volumes[1:]]))
    assert "sub-0.nii.gz is on another grid" in message
    assert "sub-1" not in message
    assert message.count("9 x 10 x 8") == 2


def test_a_4d_file_gives_a_row_to_each_volume(tmp_path):
    volumes = contrasts(12)
    (path,) = write(tmp_path, [series(volumes)])
    keep = np.arange(12) % 3 > 0
    for data in (path, [path], nib.load(path), series(volumes)):
        assert count_rows(data) == 12
        assert_array_equal(in_space_order(load_dataset(data, keep=keep)), volumes[keep][:, BRAIN])
    assert load_dataset(path, keep=keep).row_names[0] == f"{path} volume 01"
    assert "12 rows" in refusal(path, keep=keep[:5])


def test_rows_not_kept_are_never_opened(tmp_path):
    paths = [*write(tmp_path, contrasts(3)), tmp_path / "absent.nii", None]
    keep = [True, True, True, False, False]
    assert check_files(paths, keep) == []
    assert len(load_dataset(paths, keep=keep).matrix) == 3


def test_maps_are_float32_with_the_inputs_codes(tmp_path):
    cohort = images((contrasts() * 1000).astype(np.int16))
    shifted = AFFINE.copy()
    shifted[0, 3] += 4
    for one in cohort:
        one.set_qform(shifted, 1)
        one.set_sform(AFFINE, 4)
    space = load_dataset(cohort).space
    space.to_image(np.full(space.n_features, 0.25)).to_filename(tmp_path / "map.nii")
    saved = nib.load(tmp_path / "map.nii")
    assert saved.get_data_dtype() == np.float32
    assert saved.get_fdata().max() == 0.25
    assert (saved.header["sform_code"], saved.header["qform_code"]) == (4, 1)
    assert_allclose(saved.get_qform(), shifted, atol=1e-6)
    assert_array_equal(saved.affine, AFFINE)


def test_unknown_sides_are_noted(tmp_path):
    def noted(paths):
        return any("Left and right" in note for note in load_dataset(paths).notes)

    assert noted(write(tmp_path, [nib.AnalyzeImage(volume, AFFINE) for volume in contrasts()], ".img"))
    assert not noted(write(tmp_path, [nib.Spm2AnalyzeImage(v, AFFINE) for v in contrasts()], ".img"))
    assert not noted(write(tmp_path, contrasts()))
    assert noted(write(tmp_path, [nib.Nifti1Image(volume, None) for volume in contrasts()]))


def test_unknown_sides_are_noted_of_a_mask_or_atlas_too(tmp_path):
    (path,) = write(
        tmp_path, [nib.AnalyzeImage(np.ones((20, 20, 20), np.uint8), np.diag([2, 2, 2, 1]))], ".img"
    )
    for option in ("mask", "atlas"):
        notes = load_dataset(images(contrasts()), **{option: path}).notes
        assert sum(f"Left and right are not certain in {path}" in note for note in notes) == 1


def test_every_bad_file_is_in_one_message(tmp_path):
    volumes = contrasts(11)
    volumes[4] = 0
    paths = write(tmp_path, volumes)
    paths[0].write_bytes(paths[0].read_bytes()[:-200])
    paths[1].unlink()
    paths[1].symlink_to(tmp_path / ".git/annex/objects/absent")
    paths[2] = tmp_path / "sub-2.hdr"
    nib.save(image(volumes[2]), paths[2])
    (tmp_path / "sub-2.img").unlink()
    nib.save(series(volumes), paths[3])
    paths[5] = tmp_path / "sub-5.dscalar.nii"
    axes = nib.cifti2.ScalarAxis(["a"]), nib.cifti2.BrainModelAxis.from_mask(np.ones(4), "CortexLeft")
    nib.save(nib.Cifti2Image(np.ones((1, 4), np.float32), axes), paths[5])
    paths[6].unlink()
    paths[7].write_text("version https://git-lfs.github.com/spec/v1\n")
    shutil.copy(paths[8], paths[9])
    lines = refusal(paths).splitlines()
    causes = ["cut short", "datalad get", "sub-2.img", "series of 11", "empty", "CIFTI", "not exist", "lfs"]
    for number, cause in enumerate([*causes, "same image"]):
        assert sum(f"sub-{number}." in line and cause in line for line in lines) == 1, cause
    assert len(lines) == 9
    assert check_files(paths, None) == lines


def test_lesions_marked_with_1_and_with_255_are_not_mixed():
    ones = (contrasts() > 0.5).astype(np.uint8)
    assert "255 in Image 5, and up to 1 in Image 0" in refusal(images([*ones[:5], 255 * ones[5]]))
    for trained, new in ((ones, 255 * ones), (255 * ones, ones)):
        space = load_dataset(images(trained)).space
        assert len(load_like(space, images(trained)).matrix) == 6
        with pytest.raises(InputError, match="two scales"):
            load_like(space, images(new))


def test_a_copy_under_two_participants_stops_however_it_is_stored():
    volumes = contrasts(4)
    copy = image(np.where(BRAIN, volumes[1], np.nan).astype(float)).as_reoriented(ORIENTATIONS[13])
    cohort = [*images(volumes), copy]
    assert "Image 1 (b), Image 4 (e) hold the same image" in refusal(cohort, units=list("abcde"))
    assert len(load_dataset(cohort, units=list("abcdb")).matrix) == 5


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.parametrize(("shape", "cause"), [((30000,) * 3, "limit"), ((600, 600, 600, 30000), "cut short")])
def test_absurd_headers_are_refused_unread(tmp_path, suffix, shape, cause):
    header = image(contrasts()[0]).header
    header.set_data_shape(shape)
    header["vox_offset"] = 352
    content = header.binaryblock + bytes(2000)
    path = tmp_path / f"huge{suffix}"
    path.write_bytes(gzip.compress(content) if suffix.endswith("gz") else content)
    assert cause in check_files(path, None)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mgz", ".hdr"])
def test_damaged_files_are_named_or_read_as_nibabel_reads_them(tmp_path, suffix):
    rng = np.random.default_rng(0)
    volumes = contrasts(2)
    paths = write(tmp_path, volumes, suffix)
    sound, refused = paths[1].read_bytes(), 0
    for trial in range(90):
        content = bytearray(sound[: rng.integers(len(sound))] if trial < 20 else sound)
        if trial >= 20:
            for place in rng.integers(348 if trial % 2 else len(sound), size=3):
                content[place] = rng.integers(256)
        paths[1].write_bytes(content)
        try:
            rows = VoxelMasker(image(BRAIN), n_jobs=1).fit().transform(paths)
        except InputError as error:
            assert "sub-1" in str(error)
            refused += 1
        else:
            assert trial >= 20
            expected = volumes[1] if suffix.endswith("gz") else nib.load(paths[1]).get_fdata(dtype="f4")
            expected = expected.reshape(SHAPE)[BRAIN]
            assert_allclose(rows[1], np.where(np.isinf(expected), np.nan, expected), rtol=1e-6)
    assert refused >= 20


def test_real_formats(real_data):
    for entry in pd.read_csv(real_data / "formats/index.tsv", sep="\t").itertuples():
        path = real_data / "formats" / entry.file
        if entry.data != "loads" or entry.nibabel_class == "Cifti2Image":
            assert ("CIFTI" if entry.data == "loads" else ".img, which does not exist") in refusal(path)
            continue
        original = nib.load(path)
        volumes = original.get_fdata().reshape(*original.shape[:3], -1)
        dataset = load_dataset(path, mask=image(np.ones(volumes.shape[:3], bool), original.affine))
        expected = volumes[np.isfinite(volumes).all(axis=3)].T
        assert_array_equal(in_space_order(dataset), expected.astype(np.float32))
