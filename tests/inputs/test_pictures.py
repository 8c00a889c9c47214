import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from neuroprct import InputError, VoxelMasker
from neuroprct.inputs.loading import load_dataset, load_like
from tests.inputs.image_makers import cohort_paths, refusal

GREY = np.random.default_rng(0).integers(256, size=(4, 12, 9), dtype=np.uint8)
GREY[0, 0] = 0


def write(folder, pictures, kind="PNG", **settings):
    paths = [folder / f"face{number}" for number in range(len(pictures))]
    for picture, path in zip(pictures, paths, strict=True):
        (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(
            path, kind, **settings
        )
    return paths


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PPM", "L"), ("PNG", "RGB"), ("PNG", "LA"), ("PNG", "P"), ("GIF", "L"), ("TIFF", "RGBA"), ("BMP", "L")],
)
def test_grey_levels_from_any_format_without_an_extension(tmp_path, kind, mode):
    dataset = load_dataset(write(tmp_path, [Image.fromarray(one).convert(mode) for one in GREY], kind))
    assert_array_equal(dataset.matrix, GREY.reshape(4, -1))
    assert dataset.space.kind == "picture"
    assert dataset.column_order is None
    assert_array_equal(dataset.space.to_image(dataset.matrix[1]), GREY[1])
    assert_array_equal(dataset.space.mean_image, GREY.mean(axis=0))


def test_a_palette_gives_its_colours_not_its_indices(tmp_path):
    picture = Image.fromarray(np.uint8([[0, 1, 2]]))
    picture.putpalette([255, 0, 0, 0, 255, 0, 0, 0, 255])
    assert_array_equal(VoxelMasker().fit_transform(write(tmp_path, [picture])), [[76, 150, 29]])


@pytest.mark.parametrize("kind", ["PPM", "PNG", "TIFF"])
def test_sixteen_bits_are_kept(tmp_path, kind):
    deep = GREY.astype(np.uint16) * 251
    assert_array_equal(load_dataset(write(tmp_path, deep, kind)).matrix, deep.reshape(4, -1))
    assert "two scales" in refusal(write(tmp_path, [*deep[:3], GREY[3]], kind))
    space = load_dataset(write(tmp_path, GREY, kind)).space
    with pytest.raises(InputError, match="8-bit in the training pictures"):
        load_like(space, write(tmp_path, deep, kind))
    masker = VoxelMasker().fit(write(tmp_path, GREY, kind))
    for step in (masker.transform, masker.fit):
        with pytest.raises(InputError, match="two scales"):
            step(write(tmp_path, [*deep[:3], GREY[3]], kind))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
def test_exif_rotation_is_undone(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    settings = {"quality": 100} if kind == "JPEG" else {}
    paths = write(tmp_path, [np.rot90(one) for one in GREY], kind, exif=exif, **settings)
    assert np.abs(load_dataset(paths).matrix - GREY.reshape(4, -1)).max() <= (2 if settings else 0)


def test_another_size_is_refused_by_name(tmp_path):
    message = refusal(write(tmp_path, [*GREY[:3], GREY[3].T]))
    assert "face3 is on another grid: it has 12 x 9 pixels; the other images have 9 x 12 pixels" in message


def test_a_picture_serves_as_a_mask(tmp_path):
    mask = GREY[0] > 100
    (path,) = write(tmp_path, [mask.astype(np.uint8) * 255])
    assert_array_equal(load_dataset(list(GREY), mask=path).matrix, GREY[:, mask])
    assert "does not fit" in refusal(list(GREY), mask=mask.T)
    assert "not in MNI space" in refusal(list(GREY), mask="mni")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["PPM", "PNG", "JPEG", "GIF", "TIFF"])
def test_damaged_pictures_raise_only_input_errors(tmp_path, kind):
    rng = np.random.default_rng(1)
    paths = write(tmp_path, GREY, kind)
    sound, refused = paths[3].read_bytes(), 0
    for trial in range(40):
        content = bytearray(sound[: rng.integers(1, len(sound))] if trial % 2 else sound)
        content[rng.integers(len(content))] = rng.integers(256)
        paths[3].write_bytes(content)
        try:
            load_dataset(paths)
        except InputError as error:
            assert "face3" in str(error)
            refused += 1
    assert refused >= 15


def test_real_faces(real_data):
    paths = cohort_paths(real_data / "faces")
    pixels = [np.frombuffer(path.read_bytes()[-112 * 92 :], np.uint8) for path in paths]
    assert_array_equal(load_dataset(paths).matrix, pixels)
