"""Inputs of many kinds, as arrays and as the files that the command reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.peers_multivariate import VOXEL, grid
from benchmarks.timing import data_folder
from neuroprct import VoxelMasker


@dataclass(frozen=True)
class Corner:
    """`options` are those of `evaluate`."""

    name: str
    X: np.ndarray | pd.DataFrame
    y: np.ndarray
    options: dict = field(default_factory=dict)

    def narrowed(self, width: int) -> "Corner":
        """With evenly spaced columns, so that the planted ones keep their share."""
        step = -(-self.X.shape[1] // width)
        if isinstance(self.X, pd.DataFrame):
            return replace(self, X=self.X.iloc[:, ::step].copy())
        return replace(self, X=self.X[:, ::step].copy(order="K"))

    def write(self, folder: Path, as_images: bool) -> list[str]:
        """Save a table, with the features in it or in one 4-D file. Returns the command's arguments."""
        X, table = np.asarray(self.X), pd.DataFrame({"label": self.y})
        arguments = [
            str(folder / "table.csv"),
            "--target",
            "label",
            "--cv",
            str(self.options.get("cv", "loo")),
        ]
        if "groups" in self.options:
            table["participant_id"] = self.options["groups"]
        if "confounds" in self.options:
            table[["a", "b", "c"]] = self.options["confounds"]
            arguments += ["--confounds", "a", "b", "c"]
        if as_images:
            places = tuple((grid(X.shape[1]) / VOXEL).astype(int).T)
            for name, values in ("images", X.T), ("mask", np.ones(X.shape[1], np.uint8)):
                volume = np.zeros((*(axis.max() + 1 for axis in places), *values.shape[1:]), values.dtype)
                volume[places] = values
                nib.save(nib.Nifti1Image(volume, np.diag([VOXEL, VOXEL, VOXEL, 1])), folder / f"{name}.nii")
                arguments += [f"--{name}", str(folder / f"{name}.nii")]
        else:
            table = table.join(pd.DataFrame(X).add_prefix("v"))
            arguments += ["--features", "v*"]
        table.to_csv(folder / "table.csv", index=False)
        return arguments


def corners() -> Iterator[Corner]:
    random = np.random.default_rng(1)

    def noise(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
        y = np.arange(n) % 2
        return (random.normal(size=(n, p)) + np.outer(y, np.arange(p) < p // 20) / 2).astype(np.float32), y

    yield Corner("20 x 50", *noise(20, 50))
    yield Corner("400 x 30", *noise(400, 30))
    X, y = noise(60, 50_000)
    yield Corner("60 x 50,000", X, y)
    yield Corner("float64", X.astype(np.float64), y)
    yield Corner("Fortran order", np.asfortranarray(X), y)
    yield Corner("DataFrame", pd.DataFrame(X).add_prefix("v"), y)
    yield Corner("binary lesions", (X > 1.3).astype(np.uint8), y)
    yield Corner("unequal, 45 v 15", X, y * (np.arange(60) < 30))
    yield Corner("repeated units", X, y, {"groups": np.arange(60) % 20})
    yield Corner("5-fold", X, y, {"cv": 5})
    yield Corner("confounds", X, y, {"confounds": random.normal(size=(60, 3))})
    table = pd.read_csv(data_folder() / "faces" / "labels.tsv", sep="\t")
    faces = VoxelMasker().fit_transform([data_folder() / "faces" / name for name in table.image])
    yield Corner(
        "faces", faces, (table.group == "glasses").to_numpy(int), {"groups": table.person.to_numpy()}
    )
