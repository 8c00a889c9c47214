"""Small studies on disk, for tests of tables, the command and prediction."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuroprct.core.errors import InputError


def samples(n=20, p=6, seed=0, first=1, effect=1.5):
    """A clean table with features M1, M2, ..., of which the first two are higher in patients."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(n, p))
    values[::2, :2] += effect
    about = {
        "participant_id": [f"sub-{first + row:02}" for row in range(n)],
        "group": np.resize(["patient", "control"], n),
        "age": random.uniform(20, 80, n).round(1),
        "sex": np.resize(["F", "F", "M"], n),
    }
    return pd.DataFrame(about | {f"M{j + 1}": values[:, j].round(3) for j in range(p)})


def write(table, path):
    table.to_csv(path, sep="," if path.suffix == ".csv" else "\t", index=False)
    return path


def changed(table, row, **cells):
    table = table.astype(object)
    for name, cell in cells.items():
        table.loc[row, name] = cell
    return table


def save_volume(values, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(np.asarray(values, np.float32), np.diag([3.0, 3, 3, 1])).to_filename(path)
    return path


def scans(folder, n=12, seed=0, first=1):
    """A table and its images, in which patients have a bright corner."""
    table = samples(n, 0, seed, first)
    table["image"] = [f"vbm/{each}_gm.nii.gz" for each in table["participant_id"]]
    volumes = np.random.default_rng(seed).normal(size=(n, 6, 5, 4))
    volumes[::2, :2, :2, :2] += 3
    for name, volume in zip(table["image"], volumes, strict=True):
        save_volume(volume, folder / name)
    return table


def refusal(function, *args, **options):
    with pytest.raises(InputError) as raised:
        function(*args, **options)
    return str(raised.value)
