import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from neuroprct import InputError
from neuroprct.results.destination import reserved, staged
from neuroprct.results.manifest import MANIFEST


def check_destination(folder, overwrite=False, kind="results"):
    with reserved(folder, overwrite, kind):
        pass


def write(folder, files, **options):
    with staged(folder, **options) as new:
        put(new, files)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    """Everything below `folder` but the manifest; folders are None."""
    paths = (path for path in folder.rglob("*") if path.name != MANIFEST)
    return {
        path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else None for path in paths
    }


OLD = {"run.json": "old", "plda/map": "old", "ttest/map": "old"}
NEW = {"run.json": "new", "plda/map": "new", "plr/map": "new"}


def test_the_folder_appears_only_when_complete(tmp_path):
    with staged(tmp_path / "a" / "b") as new:
        put(new, {"x": "1"})
        assert not (tmp_path / "a").exists()
    assert contents(tmp_path) == {"a": None, "a/b": None, "a/b/x": "1"}
    assert (tmp_path / "a" / "b").stat().st_mode == (tmp_path / "a").stat().st_mode


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_failure_changes_nothing(tmp_path, earlier, failure):
    if earlier:
        write(tmp_path / "out", OLD)
    before = contents(tmp_path)
    with pytest.raises(failure), staged(tmp_path / "out", overwrite=True) as new:
        put(new, NEW)
        raise failure
    assert contents(tmp_path) == before


def test_an_interruption_at_any_rename_restores_the_earlier_results(tmp_path, monkeypatch):
    write(tmp_path / "out", OLD)
    put(tmp_path / "out", {"plr": "the user's"})
    before, rename, countdown = contents(tmp_path), Path.rename, [0]

    def failing(source, target):
        countdown[0] -= 1
        if countdown[0] == 0:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    for step in range(1, 10):
        countdown[0] = step
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path / "out", NEW, overwrite=True)
        assert contents(tmp_path) == before
    write(tmp_path / "out", NEW, overwrite=True)
    assert contents(tmp_path / "out") == NEW | {"plda": None, "plr": None, "kept-plr": "the user's"}


def test_overwriting_drops_our_old_files_and_keeps_the_users(tmp_path):
    write(tmp_path, OLD)
    theirs = {"notes.txt": "a", "plda/slide.png": "b", "drafts/paper.tex": "c"}
    put(tmp_path, theirs | {"run.json": "edited"})
    write(tmp_path, NEW, overwrite=True)
    write(tmp_path, NEW, overwrite=True)
    folders = dict.fromkeys(["plda", "plr", "drafts"])
    assert contents(tmp_path) == NEW | theirs | folders | {"kept-run.json": "edited"}


def test_results_are_replaced_only_on_request(tmp_path):
    write(tmp_path, OLD)
    with pytest.raises(InputError, match="--overwrite"):
        check_destination(tmp_path)
    with pytest.raises(InputError, match="predictions cannot replace"):
        check_destination(tmp_path, overwrite=True, kind="predictions")


def test_someone_elses_folder_is_never_replaced(tmp_path):
    put(tmp_path, {"run.json": "{}", "thesis.tex": "years of work"})
    with pytest.raises(InputError, match="did not write it"):
        write(tmp_path, NEW, overwrite=True)
    assert contents(tmp_path) == {"run.json": "{}", "thesis.tex": "years of work"}


def test_a_run_that_finished_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="already holds"), staged(tmp_path / "out") as new:
        put(new, NEW)
        write(tmp_path / "out", OLD)
    assert (tmp_path / "out" / "run.json").read_text() == "old"


def test_the_working_directory_and_links_can_be_destinations(tmp_path, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "real")
    write(".", OLD)
    write(tmp_path / "link", NEW, overwrite=True)
    assert Path("run.json").read_text() == "new"
    assert (tmp_path / "link").is_symlink()


@pytest.mark.parametrize("name", ["file", "file/out", "new/" + "x" * 300])
def test_an_impossible_destination_is_found_by_the_check(tmp_path, name):
    put(tmp_path, {"file": "1"})
    with pytest.raises(InputError, match="Cannot write to"):
        check_destination(tmp_path / name, overwrite=True)
    assert contents(tmp_path) == {"file": "1"}


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="needs permissions that bind")
def test_a_read_only_parent_is_found_by_the_check(tmp_path):
    (tmp_path / "open").mkdir()
    tmp_path.chmod(0o555)
    try:
        with pytest.raises(InputError, match="Permission denied"):
            check_destination(tmp_path / "out")
        write(tmp_path / "open", NEW)
    finally:
        tmp_path.chmod(0o755)
    assert sorted(os.listdir(tmp_path / "open")) == [MANIFEST, "plda", "plr", "run.json"]


def killed_at(step, action):
    """Run `action` in a child that dies before its `step`th file operation; return whether it got so far."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def die(event, _):
            if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir") and next(steps) == step:
                os._exit(9)

        try:
            sys.addaudithook(die)
            action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
THEIRS = {"plr": "the user's", "plda/notes": "notes", "run.json": "edited"}


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["absent", "empty", "earlier"])
def test_a_kill_at_any_step_leaves_all_of_the_old_or_all_of_the_new(tmp_path, start):
    def prepared(name):
        out = tmp_path / name / "out"
        out.parent.mkdir()
        if start == "empty":
            out.mkdir()
        if start == "earlier":
            write(out, OLD)
            put(out, THEIRS)
        return out

    whole = prepared("whole")
    before = contents(whole.parent)
    write(whole, NEW, overwrite=True)
    after = contents(whole.parent)
    for step in itertools.count():
        out = prepared(str(step))
        if not killed_at(step, partial(write, out, NEW, overwrite=True)):
            break
        killed_at(step % 30, partial(check_destination, out, overwrite=True))  # in the midst of clearing up
        check_destination(out, overwrite=True)
        assert contents(out.parent) in (before, after)
        write(out, NEW, overwrite=start == "earlier" or contents(out.parent) == after)
        assert contents(out.parent) == after
    assert step > 10


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_file_that_was_edited_after_a_kill_is_kept(tmp_path):
    for step in itertools.count():
        out = tmp_path / str(step)
        write(out, OLD)
        assert killed_at(step, partial(write, out, NEW, overwrite=True))
        if (out / "plr/map").exists():
            break
    put(out, {"plr/map": "edited"})
    check_destination(out, overwrite=True)
    assert contents(out) == OLD | {"plr/map": "edited"} | dict.fromkeys(["plda", "plr", "ttest"])


@pytest.mark.parametrize("made_meanwhile", [".", "a", "a/out"])
def test_a_folder_in_use_is_refused_and_its_neighbour_is_not(tmp_path, made_meanwhile):
    (tmp_path / "link").symlink_to("a")
    with reserved(tmp_path / "a/out"), ThreadPoolExecutor(1) as pool:
        (tmp_path / made_meanwhile).mkdir(parents=True, exist_ok=True)
        with pytest.raises(InputError, match="Another run"):
            pool.submit(write, tmp_path / "link/out", OLD).result()
        pool.submit(write, tmp_path / "a/other", OLD).result()
        write(tmp_path / "a/out", NEW)
    assert (tmp_path / "a/out/run.json").read_text() == "new"
    assert not list(tmp_path.rglob(".neuroprct-*"))


@pytest.mark.parametrize("name", ["out/ttest/map", "link", "folder/map", "out/run.json", "out/plr/x", "far"])
def test_an_input_is_never_removed_or_renamed(tmp_path, name):
    write(tmp_path / "out", OLD)
    put(tmp_path, {"out/run.json": "edited", "elsewhere/x": "1"})
    links = {"link": "out/ttest/map", "folder": "out/ttest", "out/plr": "../elsewhere", "far": "out/plr/x"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is an input of this run"):
        write(tmp_path / "out", NEW, overwrite=True, inputs=[tmp_path / name])
    assert contents(tmp_path) == before


def test_inputs_that_are_not_at_risk_do_not_stop_a_save(tmp_path):
    write(tmp_path / "out", OLD)
    put(tmp_path, {"out/plda/table": "mine"})
    (tmp_path / "hard").hardlink_to(tmp_path / "out/ttest/map")
    inputs = [tmp_path / name for name in ("out/plda/table", "hard", "deleted")]
    write(tmp_path / "out", NEW, overwrite=True, inputs=inputs)
    assert [path.read_text() for path in inputs[:2]] == ["mine", "old"]
