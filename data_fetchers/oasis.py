"""OASIS-1 grey-matter maps (Marcus et al. 2007): dementia, as a CDR above 0, against a CDR of 0.

Using them means accepting the OASIS data usage agreement, which is copied into the folder.
"""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from nilearn import datasets

from data_fetchers.folder import copy_in, parser_for, write_folder


def convert(args: Namespace, folder: Path) -> tuple[pd.DataFrame, str]:
    fetched = datasets.fetch_oasis_vbm(n_subjects=args.subjects, data_dir=args.cache)
    copy_in(fetched.data_usage_agreement, folder, "data_usage_agreement.txt")
    maps = {re.findall(r"OAS1_\d{4}_MR\d", Path(path).name)[0]: path for path in fetched.gray_matter_maps}
    table = pd.DataFrame(fetched.ext_vars).rename(columns={"id": "scan", "mf": "sex"})
    table = table[table["scan"].isin(maps)]
    table.insert(0, "participant_id", [scan.rpartition("_")[0] for scan in table["scan"]])
    table.insert(1, "group", np.select([table["cdr"] > 0, table["cdr"] == 0], ["dementia", "control"], "n/a"))
    table.insert(2, "image", [copy_in(maps[scan], folder, f"images/{scan}.nii.gz") for scan in table["scan"]])
    # Nobody young has dementia here, so young controls would turn the contrast into one of age.
    return table, "--target group --positive dementia --where 'age >= 60' --confounds age sex etiv"


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_for("oasis", __doc__)
    parser.add_argument("--subjects", metavar="N", type=int, help="only the first N (default: all 403)")
    write_folder(parser, argv, convert)


if __name__ == "__main__":
    main()
