"""The command's options and help."""

from __future__ import annotations

import argparse
import textwrap
from contextlib import suppress
from typing import Any, NoReturn

from neuroprct import __version__
from neuroprct.estimators.names import CLASSIFIERS, DEFAULT_CLASSIFIERS, DEFAULT_METHODS, METHODS

_RUN_EXAMPLES = """examples:
  a table whose column `image` holds paths:
    neuroprct run labels.tsv --target condition --positive heat --out results
  a BIDS data set:
    neuroprct run participants.tsv --target group --positive patient --out results \\
        --images 'derivatives/vbm/{participant_id}_*.nii.gz' --confounds age sex
  a 4-D file with a row of the table for each volume:
    neuroprct run labels.tsv --images bold.nii.gz --target condition --positive face \\
        --negative house --groups run --standardize-within run --out results
  features in the table itself:
    neuroprct run samples.xlsx --features M1:M149 --target Class --positive GC --out results
"""


class _Layout(argparse.RawDescriptionHelpFormatter):
    def _split_lines(self, text: str, width: int) -> list[str]:
        # Names such as ttest-fdr must stay whole to be copied.
        return textwrap.wrap(text, width, break_on_hyphens=False)


class _StoreOnce(argparse.Action):
    """Stores an option's one value. By itself, argparse lets a second value replace the first."""

    # The stored value cannot tell a default from the same value given by the user.
    _stored_in: argparse.Namespace | None = None

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, _: str | None = None
    ) -> None:
        first = getattr(namespace, self.dest)
        if namespace is self._stored_in and first != value:
            raise argparse.ArgumentError(
                self, f"takes one value, but was given {first!r} and {value!r}. Choose one for each run."
            )
        setattr(namespace, self.dest, value)
        self._stored_in = namespace


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=_Layout, **options)
        self.register("action", None, _StoreOnce)  # for every option that names no action

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: ") and not message.split(": ", 1)[1].startswith("-"):
            message = textwrap.shorten(message, 200, placeholder=" ...") + (
                "\nQuote a value with spaces or wildcards: --where 'age > 50', "
                "--images 'vbm/{participant_id}_*.nii.gz'."
            )
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="neuroprct",
        description="Find the voxels that tell two groups apart, and measure honestly how well they do.",
        epilog="`neuroprct COMMAND --help` lists a command's options. Start with `neuroprct demo`.",
    )
    parser.add_argument("--version", action="version", version=f"neuroprct {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", prog="neuroprct")

    def command(name: str, usage: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(
            name, usage=f"%(prog)s {usage}", help=summary, description=description, epilog=epilog
        )

    demo = command("demo", "[--out DIR] [options]", "simulate a cohort with known atrophy, and analyse it")
    demo.add_argument("--out", metavar="DIR", default="neuroprct-demo", help="default: %(default)s")
    _add_running(demo, seed=True)

    usage = "TABLE --target COLUMN --positive LABEL --out DIR [options]"
    _add_run(command("run", usage, "select features, classify, and write maps and a report", _RUN_EXAMPLES))
    usage = "DIR TABLE [--target COLUMN] --out DIR2 [options]"
    _add_predict(command("predict", usage, "apply the pipelines of a finished run to new rows"))
    return parser


def _add_run(run: argparse.ArgumentParser) -> None:
    run.add_argument("table", metavar="TABLE", help="TSV, CSV or workbook; a row for each image or sample")
    add = run.add_argument_group("labels and data").add_argument
    add("--target", metavar="COLUMN", required=True, help="the column of labels")
    add("--positive", metavar="LABEL", help="such as the patients' label; optional for 0/1 and true/false")
    add("--negative", metavar="LABEL", help="the other label, where the column holds more than two")
    add(
        "--features",
        metavar="X",
        **_SEVERAL,
        help="for data in the table itself: names, a glob ('M*'), or a range by name or by number "
        "from 1 (M1:M149, 3:)",
    )
    add(
        "--groups",
        metavar="COLUMN",
        help="ids of rows that must stay together, or none (default: participant_id, if there is one)",
    )
    add(
        "--allow-near-copies",
        action="store_true",
        help="rows that look like repeat scans, but have different ids, really are different people",
    )
    add(
        "--confounds",
        metavar="TERM",
        **_SEVERAL,
        help="COLUMN, 'log(COLUMN)', or 'C(COLUMN)' for coded categories",
    )
    _add_rows(add)

    add = run.add_argument_group("images").add_argument
    add("--mask", metavar="FILE|mni", help="the voxels to use (default: found from the images)")
    add("--smooth", metavar="MM", type=float, help="Gaussian smoothing, as full width at half maximum")
    add("--resample", metavar="MM", type=float, help="the voxel size to analyse at")
    add("--space", choices=["mni", "native"], help="default: judged by overlap with the MNI template")
    add(
        "--lesion-share",
        metavar="SHARE",
        type=float,
        help="for lesion maps, keep voxels that are lesioned in this share of images (default: 0.05)",
    )
    add("--atlas", metavar="FILE", help="an image of region numbers, to name clusters")
    add("--atlas-labels", metavar="FILE", help="a table of the atlas's numbers and names")
    add("--regions", metavar="mean|ID,...", help="use the regions' means as features, or only these regions")

    add = run.add_argument_group("analysis").add_argument
    for name, known, default in [
        ("method", METHODS, DEFAULT_METHODS),
        ("classifier", CLASSIFIERS, DEFAULT_CLASSIFIERS),
    ]:
        add(
            f"--{name}", metavar="NAME", **_SEVERAL, help=f"{', '.join(known)} (default: {' '.join(default)})"
        )
    add(
        "--set",
        metavar="METHOD.PARAM=V[,V...]",
        type=_setting,
        **_SEVERAL,
        help="such as plda.penalty=0.8 or svm.C=0.1,1; inner cross-validation chooses among several values",
    )
    add(
        "--cv",
        metavar="X",
        help="loo (one unit at a time; the default), 5 (folds), 5x10 (repeated), or a column such as site",
    )
    add("--permutations", metavar="N", type=int, default=0, help="for p-values; a stopped run resumes")
    add("--no-balance", action="store_true", help="do not correct for classes of unequal size")
    add("--show-leak", action="store_true", help="also show the biased scores of selecting on all rows")
    add(
        "--false-positives",
        action="store_true",
        help="shuffle some selected features, and see how many return",
    )

    group = run.add_argument_group("running")
    _add_destination(group, "DIR", required=False)
    group.add_argument("--dry-run", action="store_true", help="check and describe the inputs, then stop")
    group.add_argument("--scheduler", metavar="ADDRESS", help="share the work out through a Dask scheduler")
    _add_running(group, seed=True)


def _add_predict(predict: argparse.ArgumentParser) -> None:
    predict.add_argument("results", metavar="DIR", help="the folder that `neuroprct run` wrote")
    predict.add_argument("table", metavar="TABLE", help="the new rows, with any confounds used in training")
    add = predict.add_argument_group(
        "new rows (column names and patterns default to training's)"
    ).add_argument
    add("--target", metavar="COLUMN", help="the true labels, to score the predictions")
    add("--groups", metavar="COLUMN", help="participants' ids; any who were in training are not scored")
    add(
        "--new-participants",
        action="store_true",
        help="these are other people, even where an id such as sub-01 was also used in training",
    )
    _add_rows(add)
    group = predict.add_argument_group("running")
    _add_destination(group, "DIR2", required=True)
    _add_running(group, seed=False)


_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


def _add_rows(add: Any) -> None:
    add(
        "--images",
        metavar="X",
        help="a column of paths (default: image), a pattern such as 'vbm/{participant_id}_*.nii.gz', or "
        "one 4-D file; relative to the table",
    )
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first)")
    add("--where", metavar="EXPR", action="append", help="the rows to use: 'age >= 18 and site in (A, B)'")
    add("--recode", metavar="COLUMN:OLD=NEW", **_SEVERAL, help="change cells first: 'age:89+=90'")
    add("--standardize-within", metavar="COLUMN", help="z-score within each run, before rows are dropped")
    add("--allow-outliers", action="store_true", help="go on although some rows lie very far from the rest")


def _add_destination(group: Any, name: str, required: bool) -> None:
    group.add_argument("--out", metavar=name, required=required, help="the folder to write")
    group.add_argument("--overwrite", action="store_true", help="replace what neuroprct wrote there before")


def _add_running(group: Any, seed: bool) -> None:
    if seed:
        group.add_argument("--seed", metavar="N", type=int, default=0, help="default: 0")
    group.add_argument("--jobs", metavar="N", type=int, help="cores to use (default: all that are allowed)")
    group.add_argument("--quiet", action="store_true", help="print only problems and rows left out")


def _setting(text: str) -> tuple[str, Any]:
    name, _, written = text.partition("=")
    values = [value.strip() for value in written.split(",")]
    if "." not in name or not all(values):
        raise argparse.ArgumentTypeError(f"{text!r} should read METHOD.PARAM=VALUE, as in plda.penalty=0.8")
    return name.strip(), [_value(value) for value in values] if values[1:] else _value(values[0])


def _value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)
