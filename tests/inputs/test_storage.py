import errno
import os
import tempfile

import numpy as np
import pytest

from neuroprct.inputs.storage import allocate
from tests.inputs.image_makers import contrasts, images, refusal


@pytest.fixture(autouse=True)
def no_memory(monkeypatch):
    monkeypatch.setenv("NEUROPRCT_MEMORY_GB", "0")


@pytest.mark.parametrize("can_fallocate", [True, False])
def test_a_mapped_matrix_owns_its_blocks_before_it_is_written(tmp_path, monkeypatch, can_fallocate):
    path = tmp_path / "matrix"
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: path.open("w+b"))
    if not can_fallocate:
        monkeypatch.delattr(os, "posix_fallocate", raising=False)
    matrix = allocate((300, 1000), np.float32)
    assert path.stat().st_size == matrix.nbytes
    assert 512 * path.stat().st_blocks >= matrix.nbytes


def test_a_disk_that_cannot_hold_the_matrix_is_explained(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    assert "(No space left on device). Free some space" in refusal(images(contrasts()))


def test_a_disk_that_fills_while_images_are_put_aside_is_explained():
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, before[1]))
    try:
        message = refusal(images(contrasts()))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "TMPDIR" in message
