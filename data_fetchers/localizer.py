"""Brainomics localizer contrast maps (Pinel et al. 2007): left against right button presses, paired."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from nilearn import datasets

from data_fetchers.folder import copy_in, parser_for, write_folder

CONTRASTS = {"left": "left button press", "right": "right button press"}


def convert(args: Namespace, folder: Path) -> tuple[pd.DataFrame, str]:
    rows = []
    for condition, contrast in CONTRASTS.items():
        fetched = datasets.fetch_localizer_contrasts(
            [contrast], n_subjects=args.subjects, data_dir=args.cache
        )
        for path in fetched.cmaps:
            # nilearn skips maps that the archive lacks, so only a map's folder says whose it is.
            participant = Path(path).parent.name
            image = copy_in(path, folder, f"images/{participant}_{condition}.nii.gz")
            rows.append({"participant_id": participant, "condition": condition, "image": image})
    table = pd.DataFrame(rows).merge(pd.DataFrame(fetched.ext_vars), how="left", on="participant_id")
    return table.sort_values(["participant_id", "condition"]), "--target condition --positive left"


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_for("localizer", __doc__)
    parser.add_argument("--subjects", metavar="N", type=int, help="only the first N (default: all 94)")
    write_folder(parser, argv, convert)


if __name__ == "__main__":
    main()
