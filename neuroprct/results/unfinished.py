"""A folder whose test is unfinished: it holds the untested results, which the same run may complete."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neuroprct import __version__
from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import listed
from neuroprct.plan import OPTIONS
from neuroprct.results.archive import read_run
from neuroprct.results.destination import Destination, reserved
from neuroprct.results.provenance import Provenance
from neuroprct.results.results import Results, save_results


@dataclass
class RunFolder:
    """The `--out` of a run, which is saved before its test and again after it.

    Attributes
    ----------
    destination : Destination
    earlier : dict or None
        The run.json of an unfinished run that was found there.
    holds_untested : bool
        Whether the folder now holds this very run's untested results.
    """

    destination: Destination
    earlier: dict[str, Any] | None
    holds_untested: bool = False

    def check_run(self, provenance: Provenance) -> None:
        """Refuse to replace an input or, unless told to overwrite, another run's untested results."""
        destination = self.destination
        destination.check_inputs(provenance.files)
        if self.earlier is None:
            return
        differences = _differences(self.earlier, destination.path, provenance)
        self.holds_untested = not differences
        if differences and not destination.overwrite:
            raise InputError(
                f"{destination.name} holds the untested results of a run that was stopped, and this one "
                f"differs from it in {'; and in '.join(differences)}. Repeat that run to finish its test, "
                "choose another folder, or replace the results with --overwrite."
            )

    def save_untested(self, results: Results, n_jobs: int | None) -> None:
        """Save the results so far, unless a stopped run has already done so."""
        if not self.holds_untested:
            self.save(results, n_jobs)
            self.holds_untested = True

    def save(self, results: Results, n_jobs: int | None) -> None:
        """Save the results, in the place of any untested ones."""
        overwrite = self.destination.overwrite or self.holds_untested
        untested = self.destination.path if self.holds_untested else None
        save_results(results, self.destination.name, overwrite, n_jobs, untested)
        self.holds_untested = False


@contextmanager
def reserved_for_run(folder: str | os.PathLike[str], overwrite: bool) -> Iterator[RunFolder]:
    """As `destination.reserved`, but an unfinished folder is left for `RunFolder.check_run` to judge."""
    # What the folder holds is known only once it is locked, and any half-done move has been undone.
    with reserved(folder, overwrite=True) as destination:
        destination = replace(destination, overwrite=overwrite)
        earlier = _unfinished_run(destination.path)
        if earlier is None:
            destination.check_contents()
        yield RunFolder(destination, earlier)


def _unfinished_run(folder: Path) -> dict[str, Any] | None:
    """The folder's run.json, if it is whole and was saved ahead of a test."""
    try:
        run = read_run(folder)
        is_unfinished = run["settings"].get("test_unfinished") and Provenance.from_json(run, folder)
    except (InputError, KeyError, TypeError, AttributeError):
        return None
    return run if is_unfinished else None


def _differences(earlier: dict[str, Any], folder: Path, now: Provenance) -> list[str]:
    """What could make the untested results of two runs differ. The number of permutations cannot."""
    before = Provenance.from_json(earlier, folder)
    assert before is not None
    # Paths are compared in their absolute form, so the working directory does not matter.
    old_options = before.plan | before.paths
    new_options = now.plan | now.paths
    flags = [
        str(option.flag)
        for name, option in OPTIONS.items()
        if option.affects_results
        and name != "permutations"
        and old_options.get(name) != new_options.get(name)
    ]
    changed_paths = {path for path, _ in before.files.items() ^ now.files.items()}

    differences = []
    if flags:
        differences.append(", ".join(flags))
    if changed_paths:
        differences.append(f"the input files {listed(sorted(Path(path).name for path in changed_paths))}")
    if earlier["versions"].get("neuroprct") != __version__:
        differences.append("the version of neuroprct")
    return differences
