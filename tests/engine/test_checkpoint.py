"""Records that are damaged, out of order or in use."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from neuroprct import InputError, evaluate
from neuroprct.core.run import Run
from neuroprct.inference.checkpoint import repeat, reserved_checkpoint
from tests.cohorts import planted


def resume(path, identity="a"):
    """Check the results of four permutations, and return the numbers that had to be computed."""
    computed = []

    def measure(number, run):
        computed.append(number)
        return {"score": number / 7}

    with reserved_checkpoint(path):
        assert repeat(measure, [4], Run(), path, identity) == [{"score": number / 7} for number in range(4)]
    return computed


def test_damage_at_any_byte_costs_only_the_records_that_it_touches(tmp_path):
    path = tmp_path / "checkpoint"
    assert resume(path) == [0, 1, 2, 3]
    whole = path.read_bytes()
    for place in range(len(whole)):
        for byte in b"\0", b"1", b"\xff":
            path.write_bytes(whole[:place] + byte + whole[place + 1 :])
            assert len(resume(path)) <= 2
        path.write_bytes(whole[:place])
        assert len(resume(path)) <= 5 - whole[:place].count(b"\n")
        assert resume(path) == []
    path.write_bytes(bytes(len(whole)))
    assert resume(path) == [0, 1, 2, 3]
    assert list(tmp_path.iterdir()) == [path]


def test_records_go_by_their_numbers(tmp_path):
    path = tmp_path / "checkpoint"
    resume(path)
    heading, *records = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(heading + records[3] + records[0] + records[0] + records[2])
    assert resume(path) == [1]


def test_another_analysis_neither_uses_nor_erases_the_records(tmp_path):
    path = tmp_path / "checkpoint"
    resume(path)
    assert resume(path, identity="b") == [0, 1, 2, 3]
    assert resume(path) == []


def test_a_checkpoint_in_use_is_refused_before_the_work(tmp_path):
    sample, tasks = planted(), set()
    (tmp_path / "link").symlink_to("checkpoint")
    options = {"permutations": 2, "methods": "ttest", "progress": lambda task, done: tasks.add(task)}
    with reserved_checkpoint(tmp_path / "checkpoint"), ThreadPoolExecutor(1) as pool:
        second = pool.submit(evaluate, sample.X, sample.y, checkpoint=tmp_path / "link", **options)
        with pytest.raises(InputError, match="Another run"):
            second.result()
    assert "ttest" not in tasks
