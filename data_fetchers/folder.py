"""What the scripts share: their arguments, and writing a folder whole or not at all."""

from __future__ import annotations

import argparse
import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from neuroprct.core.errors import InputError
from neuroprct.results.destination import staged

TABLE = "labels.tsv"

Converter = Callable[[argparse.Namespace, Path], tuple[pd.DataFrame, str]]
"""Fills a folder with images, and returns their table and the options to run it with."""


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m data_fetchers.{name}", description=description)
    parser.add_argument(
        "out", nargs="?", default=f"data/{name}", help="folder to write (default: %(default)s)"
    )
    parser.add_argument(
        "--cache", metavar="DIR", help="where downloads are kept (default: the library's own)"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace what this script wrote there before"
    )
    return parser


def write_folder(parser: argparse.ArgumentParser, argv: Sequence[str] | None, convert: Converter) -> None:
    args = parser.parse_args(argv)
    try:
        with staged(args.out, args.overwrite, kind="fetched data") as folder:
            try:
                table, options = convert(args, folder)
            except OSError as error:
                raise InputError(f"Could not fetch the data: {error}") from None
            table.to_csv(folder / TABLE, sep="\t", index=False, na_rep="n/a")
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    print(f"Wrote {len(table)} rows to {args.out}. To analyse them:")
    print(f"neuroprct run {shlex.quote(str(Path(args.out, TABLE)))} {options} --out results")


def copy_in(source: str | Path, folder: Path, name: str) -> str:
    """Copy a file out of the download cache, so that the folder can be moved."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / name)
    return name
