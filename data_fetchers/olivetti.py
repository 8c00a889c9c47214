"""The Olivetti faces (AT&T Laboratories Cambridge): 400 pictures of 40 people, labelled only by person."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn import datasets

from data_fetchers.folder import parser_for, write_folder


def convert(args: Namespace, folder: Path) -> tuple[pd.DataFrame, str]:
    fetched = datasets.fetch_olivetti_faces(data_home=args.cache)
    people = [f"s{number + 1:02}" for number in fetched.target]
    images = [f"images/{person}_{row:03}.png" for row, person in enumerate(people)]
    (folder / "images").mkdir()
    for name, picture in zip(images, fetched.images, strict=True):
        Image.fromarray(np.round(picture * 255).astype(np.uint8)).save(folder / name)
    return pd.DataFrame({"image": images, "person": people}), "--target person --positive s01 --negative s02"


def main(argv: Sequence[str] | None = None) -> None:
    write_folder(parser_for("olivetti", __doc__), argv, convert)


if __name__ == "__main__":
    main()
