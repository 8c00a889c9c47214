"""What each command does with its arguments."""

from __future__ import annotations

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuroprct.cli.importing import importing
from neuroprct.cli.stopping import stoppable
from neuroprct.core.errors import InputError, refuse
from neuroprct.estimators.names import METHODS
from neuroprct.report.input_summary import describe_left_out, describe_study
from neuroprct.report.terminal import ProgressDisplay, say
from neuroprct.results.destination import Destination, check_destination, reserved

if TYPE_CHECKING:
    from neuroprct.inputs.study import Study
    from neuroprct.results.results import Results

_ROW_OPTIONS = (
    *("target", "images", "groups", "where", "recode", "sheet"),
    *("standardize_within", "allow_outliers"),
)
_STUDY_OPTIONS = (
    *_ROW_OPTIONS,
    "allow_near_copies",
    *("positive", "negative", "features", "confounds", "cv", "permutations", "show_leak", "false_positives"),
    *("mask", "smooth", "resample", "space", "lesion_share", "atlas", "atlas_labels", "regions"),
)


def run(args: Namespace) -> None:
    if args.dry_run:
        _dry_run(args)
        return
    if args.out is None:
        raise InputError("Name a folder for the results with --out, or only check the inputs with --dry-run.")
    with (
        reserved(args.out, args.overwrite) as destination,
        _checkpoint(destination.path, args.permutations) as checkpoint,
    ):
        results = _analyse(args, destination, checkpoint)
        _tell(args, f"\n{results.summary()}")
        results.save(args.out, args.overwrite, n_jobs=args.jobs)
    _tell(args, f"\nOpen {Path(args.out, 'report.html')}. The maps and tables are beside it.")


def _analyse(args: Namespace, destination: Destination, checkpoint: Path | None) -> Results:
    if not args.quiet:  # The summary has the methods' notes.
        warnings.filterwarnings("ignore", f"({'|'.join(METHODS)}): ", UserWarning)

    def introduce(study: Study) -> None:
        destination.check_inputs(file["path"] for file in study.record.files)
        progress.clear()
        _tell(args, describe_study(study), describe_left_out(study.record.left_out))
        if (args.cv or "loo").lower() == "loo" and study.record.n_units > 10:
            progress.advice = "--cv 5 may be much quicker than leaving out one at a time."

    stopped = "Stopped." + " The same command will resume the permutations." * bool(checkpoint)
    with ProgressDisplay(args.quiet) as progress, _cluster(args.scheduler), stoppable(stopped, patience=2):
        return _evaluate(args, checkpoint=checkpoint, progress=progress, on_study=introduce)


def _dry_run(args: Namespace) -> None:
    destination = None if args.out is None else check_destination(args.out, args.overwrite)
    with ProgressDisplay(args.quiet) as progress:
        study = _evaluate(args, progress=progress, dry_run=True)
    if destination is not None:
        destination.check_inputs(file["path"] for file in study.record.files)
    say(f"{describe_study(study, in_full=True)}\nThe inputs are sound. Nothing was written.")


def _evaluate(args: Namespace, **options: Any) -> Any:
    with importing():
        from neuroprct.evaluation import evaluate_table
    options |= {name: getattr(args, name) for name in _STUDY_OPTIONS}
    options |= {"methods": args.method, "classifiers": args.classifier, "settings": _settings(args.set)}
    options |= {"balance": not args.no_balance, "random_state": args.seed, "n_jobs": args.jobs}
    return evaluate_table(args.table, **{name: value for name, value in options.items() if value is not None})


def predict(args: Namespace) -> None:
    with importing():
        from neuroprct.prediction import predict_table
    options = {name: getattr(args, name) for name in (*_ROW_OPTIONS, "new_participants")}
    with reserved(args.out, args.overwrite, kind="predictions") as destination:
        destination.check_inputs([args.results, args.table])
        with ProgressDisplay(args.quiet) as progress:
            found = predict_table(args.results, args.table, **options, n_jobs=args.jobs, progress=progress)
        found.save(args.out, args.overwrite)
    _tell(args, f"{found.summary()}\n\nSee {Path(args.out, 'predictions.tsv')}.", found.exclusions())


def demo(args: Namespace) -> None:
    with ProgressDisplay(args.quiet) as progress:
        with importing():
            from neuroprct.demo import INTRODUCTION, run_demo
        _tell(args, INTRODUCTION)
        outcome = run_demo(args.out, args.seed, args.jobs, progress)
    _tell(args, f"\n{outcome}")


def _tell(args: Namespace, text: str, even_if_quiet: str = "") -> None:
    if not args.quiet:
        say(text)
    elif even_if_quiet:
        say(even_if_quiet, sys.stderr)


def _settings(pairs: list[tuple[str, Any]] | None) -> dict[str, Any] | None:
    names = [name for name, _ in pairs or []]
    repeated = sorted({name for name in names if names.count(name) > 1})
    refuse([f"--set gives {name} twice. To tune it, list the values: {name}=A,B." for name in repeated])
    return dict(pairs) if pairs else None


@contextmanager
def _checkpoint(folder: Path, permutations: int) -> Iterator[Path | None]:
    """A hidden file beside the results, which outlives a stopped run and not a finished one."""
    if permutations <= 0:
        yield None
        return
    if folder.parent.is_dir() and not os.access(folder.parent, os.W_OK):
        say(f"warning: {folder.parent} is read-only, so a stopped run will not resume.", sys.stderr)
        yield None
        return
    path = folder.with_name(f".{folder.name}.permutations")
    try:
        yield path
    except BaseException:
        if path.is_file() and path.stat().st_size == 0:
            path.unlink()
        raise
    path.unlink(missing_ok=True)


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask, from the extra `dask`: pip install distributed") from None
    from joblib import parallel_config

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: cannot reach a Dask scheduler at {address}: {error}") from None
    with client, parallel_config(backend="dask"):
        yield
