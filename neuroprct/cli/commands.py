"""What each command does with its arguments."""

from __future__ import annotations

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuroprct.cli.arguments import plan_options
from neuroprct.cli.forecast import PermutationForecast, recommend_folds
from neuroprct.cli.importing import importing
from neuroprct.cli.stopping import stoppable
from neuroprct.core.errors import InputError
from neuroprct.estimators.names import CLASSIFIERS, METHODS
from neuroprct.plan import Plan
from neuroprct.report.input_summary import describe_left_out, describe_study
from neuroprct.report.terminal import ProgressDisplay, say
from neuroprct.results.destination import HIDDEN_PREFIX, reserved
from neuroprct.results.unfinished import RunFolder, reserved_for_run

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
        with reserved_for_run(args.out, args.overwrite) as folder:
            _analyse_and_save(args, plan, folder)


def rerun(args: Namespace) -> None:
    """`neuroprct rerun`."""
    with importing():
        from neuroprct.core.run import Run
        from neuroprct.rerunning import RecordedRun
    n_jobs = getattr(args, "n_jobs", None)
    with reserved_for_run(args.out, args.overwrite) as folder:
        folder.destination.check_inputs([Path(args.results, "run.json")])
        with ProgressDisplay(args.quiet) as progress:
            recorded = RecordedRun.open(args.results, args.allow_changed, Run.start(0, n_jobs, progress))
        plan = replace(recorded.plan, n_jobs=n_jobs)
        _analyse_and_save(args, plan, folder, after_reading=recorded.compare)


def report(args: Namespace) -> None:
    """`neuroprct report`."""
    with importing():
        from neuroprct.redrawing import redraw
    options = plan_options(args, "evaluate_table")
    results = redraw(
        args.results,
        atlas=options["atlas"],
        atlas_labels=options["atlas_labels"],
        threshold=args.threshold,
        cmap=args.cmap,
        display_mode=args.display_mode,
        significant_only=args.significant_only,
    )
    page = Path(args.results, "report.html")
    _tell(args, f"Open {page}. Its figures and cluster tables are redrawn; no number has changed.")
    clusters = next(iter(results.methods.values())).clusters
    if clusters is not None and "region" not in clusters:
        _tell(args, "The clusters have no names. To name them, give --atlas with your other options.")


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
        progress.forecasts[PermutationForecast.TASK] = PermutationForecast(
            plan.permutations, leaves_one_out=False
        )
        outcome = run_demo(args.out, plan, progress, args.words)
    _tell(args, f"\n{outcome}")


def _analyse_and_save(args: Namespace, plan: Plan, folder: RunFolder, **steps: Any) -> None:
    with _checkpoint(folder.destination.path, plan) as checkpoint:
        try:
            results = _analyse(args, replace(plan, checkpoint=checkpoint), folder, **steps)
            _tell(args, f"\n{results.summary()}")
            with stoppable(partial(_stop_message, folder)):
                folder.save(results, plan.n_jobs)
        except InputError as error:
            if not folder.holds_untested:
                raise
            raise InputError(f"{error}\n  The untested results are in {args.out}.") from error
    _tell(args, f"\nOpen {Path(args.out, 'report.html')}. The maps and tables are beside it.")


def _analyse(args: Namespace, plan: Plan, folder: RunFolder, **steps: Any) -> Results:
    """Analyse and test. The untested results are saved in between, so that a stop does not lose them."""
    if not args.quiet:  # The summary has the methods' notes.
        warnings.filterwarnings("ignore", f"({'|'.join(METHODS)}): ", UserWarning)
    progress = ProgressDisplay(args.quiet)
    stop_message = partial(_stop_message, folder)
    leaves_one_out: bool
    start_time: float

    def introduce(study: Study) -> None:
        nonlocal leaves_one_out, start_time
        progress.clear()
        _tell(args, describe_study(study), describe_left_out(study.record.left_out))
        if folder.holds_untested:
            _tell(args, f"\nGoing on with the stopped run in {args.out}.")
        leaves_one_out = _scheme_name(plan) == "loo" and study.record.n_units > 10
        advice = []
        if recommendation := _recommendation(plan, study):
            _tell(args, recommendation)
        elif leaves_one_out:
            advice.append("--cv 5 may be much quicker than leaving out one at a time.")
        if plan.permutations:
            advice.append(PermutationForecast(plan.permutations, leaves_one_out).during_analysis())
        progress.advice = " ".join(advice)
        start_time = progress.clock()

    def before_test(untested: Results) -> None:
        analysis_seconds = progress.clock() - start_time
        forecast = PermutationForecast(plan.permutations, leaves_one_out, progress.schedule)
        progress.clear()
        with stoppable(stop_message):  # patiently, as files are being moved
            folder.save_untested(untested, plan.n_jobs)
        report = Path(args.out, "report.html")
        _tell(args, f"\nThe untested results are saved: {report}\n{forecast.before_test(analysis_seconds)}")
        progress.advice = ""
        progress.forecasts[PermutationForecast.TASK] = forecast

    steps |= {"on_provenance": folder.check_run, "on_study": introduce, "on_untested": before_test}
    with progress, _cluster(args.scheduler), stoppable(stop_message, patience=2):
        return _evaluate(plan, progress, command=args.words, **steps)


def _scheme_name(plan: Plan) -> str:
    """`cv`, or the default that stands for it."""
    presets = [METHODS[name] for name in plan.methods or ()]
    presets += [CLASSIFIERS[name] for name in plan.classifiers or ()]
    default = next((preset.cv for preset in presets if preset.cv), "loo")
    return str(plan.cv or default).lower()


def _recommendation(plan: Plan, study: Study) -> str:
    """A paragraph, if a large cohort would leave one unit out only because that is the default."""
    if plan.cv is not None or _scheme_name(plan) != "loo":
        return ""
    return recommend_folds(study.record.n_units, study.record.harmonization == "combat")


def _stop_message(folder: RunFolder) -> str:
    if not folder.holds_untested:
        return "Stopped."
    return (
        f"Stopped. The untested results are in {folder.destination.name}. "
        "The same command will resume the permutations."
    )


def _dry_run(args: Namespace, plan: Plan) -> None:
    steps = {}
    with ExitStack() as stack:
        if args.out is not None:
            steps["on_provenance"] = stack.enter_context(reserved_for_run(args.out, args.overwrite)).check_run
        progress = stack.enter_context(ProgressDisplay(args.quiet))
        study = _evaluate(plan, progress, dry_run=True, **steps)
    say(describe_study(study, in_full=True) + _recommendation(plan, study))
    say("The inputs are sound. Nothing was written.")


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
    path = folder.with_name(f".{folder.name}.permutations")
    if folder.parent.is_dir() and not os.access(folder.parent, os.W_OK):  # such as a container's mount point
        path = folder / f"{HIDDEN_PREFIX}permutations"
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
