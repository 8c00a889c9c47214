"""What each command does with its arguments."""

from __future__ import annotations

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuroprct.cli.arguments import plan_options
from neuroprct.cli.importing import importing
from neuroprct.cli.stopping import stoppable
from neuroprct.core.errors import InputError
from neuroprct.estimators.names import METHODS
from neuroprct.plan import Plan
from neuroprct.report.input_summary import describe_left_out, describe_study
from neuroprct.report.terminal import ProgressDisplay, say
from neuroprct.results.destination import Destination, check_destination, reserved

if TYPE_CHECKING:
    from neuroprct.inputs.study import Study
    from neuroprct.results.results import Results


def run(args: Namespace) -> None:
    """`neuroprct run`."""
    plan = Plan.of("evaluate_table", plan_options(args, "evaluate_table"))
    if args.dry_run:
        _dry_run(args, plan)
    elif args.out is None:
        raise InputError("Name a folder for the results with --out, or only check the inputs with --dry-run.")
    else:
        with reserved(args.out, args.overwrite) as destination:
            _analyse_and_save(args, plan, destination)


def rerun(args: Namespace) -> None:
    """`neuroprct rerun`."""
    with importing():
        from neuroprct.core.run import Run
        from neuroprct.rerunning import RecordedRun
    n_jobs = getattr(args, "n_jobs", None)
    with reserved(args.out, args.overwrite) as destination:
        destination.check_inputs([Path(args.results, "run.json")])
        with ProgressDisplay(args.quiet) as progress:
            recorded = RecordedRun.open(args.results, args.allow_changed, Run.start(0, n_jobs, progress))
        plan = replace(recorded.plan, n_jobs=n_jobs)
        _analyse_and_save(args, plan, destination, after_reading=recorded.compare)


def predict(args: Namespace) -> None:
    """`neuroprct predict`."""
    with importing():
        from neuroprct.prediction import predict_table
    options = plan_options(args, "predict_table")
    with reserved(args.out, args.overwrite, kind="predictions") as destination:
        destination.check_inputs([args.results, args.table])
        with ProgressDisplay(args.quiet) as progress:
            found = predict_table(args.results, progress=progress, **options)
        found.save(args.out, args.overwrite)
    _tell(args, f"{found.summary()}\n\nSee {Path(args.out, 'predictions.tsv')}.", found.exclusions())


def demo(args: Namespace) -> None:
    """`neuroprct demo`."""
    plan = Plan.of("evaluate_table", plan_options(args, "evaluate_table"))
    with ProgressDisplay(args.quiet) as progress:
        with importing():
            from neuroprct.demo import INTRODUCTION, run_demo
        _tell(args, INTRODUCTION)
        outcome = run_demo(args.out, plan, progress, args.words)
    _tell(args, f"\n{outcome}")


def _analyse_and_save(args: Namespace, plan: Plan, destination: Destination, **steps: Any) -> None:
    with _checkpoint(destination.path, plan) as checkpoint:
        results = _analyse(args, replace(plan, checkpoint=checkpoint), destination, **steps)
        _tell(args, f"\n{results.summary()}")
        results.save(args.out, args.overwrite, n_jobs=plan.n_jobs)
    _tell(args, f"\nOpen {Path(args.out, 'report.html')}. The maps and tables are beside it.")


def _analyse(args: Namespace, plan: Plan, destination: Destination, **steps: Any) -> Results:
    if not args.quiet:  # The summary has the methods' notes.
        warnings.filterwarnings("ignore", f"({'|'.join(METHODS)}): ", UserWarning)

    def introduce(study: Study) -> None:
        destination.check_inputs(file["path"] for file in study.record.files)
        progress.clear()
        _tell(args, describe_study(study), describe_left_out(study.record.left_out))
        if str(plan.cv or "loo").lower() == "loo" and study.record.n_units > 10:
            progress.advice = "--cv 5 may be much quicker than leaving out one at a time."

    stopped = "Stopped. The same command will resume the permutations." if plan.checkpoint else "Stopped."
    with ProgressDisplay(args.quiet) as progress, _cluster(args.scheduler), stoppable(stopped, patience=2):
        return _evaluate(plan, progress, on_study=introduce, command=args.words, **steps)


def _dry_run(args: Namespace, plan: Plan) -> None:
    destination = None if args.out is None else check_destination(args.out, args.overwrite)
    with ProgressDisplay(args.quiet) as progress:
        study = _evaluate(plan, progress, dry_run=True)
    if destination is not None:
        destination.check_inputs(file["path"] for file in study.record.files)
    say(f"{describe_study(study, in_full=True)}\nThe inputs are sound. Nothing was written.")


def _evaluate(plan: Plan, progress: ProgressDisplay, **steps: Any) -> Any:
    with importing():
        from neuroprct.evaluation import evaluate_plan
    return evaluate_plan(plan, progress, **steps)


def _tell(args: Namespace, text: str, even_if_quiet: str = "") -> None:
    if not args.quiet:
        say(text)
    elif even_if_quiet:
        say(even_if_quiet, sys.stderr)


@contextmanager
def _checkpoint(folder: Path, plan: Plan) -> Iterator[Path | None]:
    """A hidden file beside the results, which outlives a stopped run and not a finished one."""
    if not plan.permutations:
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
