"""One participant's BOLD series from Haxby et al. 2001: faces against houses, one run out at a time."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

import pandas as pd
from nilearn import datasets

from data_fetchers.folder import copy_in, parser_for, write_folder


def convert(args: Namespace, folder: Path) -> tuple[pd.DataFrame, str]:
    fetched = datasets.fetch_haxby(subjects=[args.subject], data_dir=args.cache)
    copy_in(fetched.func[0], folder, "bold.nii.gz")
    mask = copy_in(fetched.mask_vt[0], folder, "ventral_temporal_mask.nii.gz")
    labels = pd.read_csv(fetched.session_target[0], sep=" ")
    table = pd.DataFrame({"volume": labels.index, "condition": labels["labels"], "run": labels["chunks"]})
    return table, (
        "--images bold.nii.gz --target condition --positive face --negative house --groups run "
        f"--standardize-within run --mask {quote(str(Path(args.out, mask)))} --space native"
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_for("haxby", __doc__)
    parser.add_argument("--subject", type=int, choices=range(1, 7), default=2, help="default: 2")
    write_folder(parser, argv, convert)


if __name__ == "__main__":
    main()
