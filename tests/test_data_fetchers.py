"""The conversions, on stand-ins shaped like the libraries' return values. Nothing is downloaded."""

import shlex
from unittest.mock import create_autospec

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.utils import Bunch

from data_fetchers import haxby, localizer, oasis, olivetti
from neuroprct.cli import main
from tests.studies import save_volume


def numbered(number, path):
    """A volume that holds its number in its first voxel."""
    values = np.random.default_rng(number).normal(size=(5, 4, 3))
    values[0, 0, 0] = number
    return str(save_volume(values, path))


def numbers(table):
    return [nib.load(f"my data/{image}").get_fdata()[0, 0, 0] for image in table["image"]]


@pytest.fixture
def fetch(tmp_path, monkeypatch, capsys):
    """Run a script on a stand-in, and then the command that it prints; give the table and the dry run."""
    monkeypatch.chdir(tmp_path)

    def fetch(script, name, stand_in):
        # The autospec holds each call to the real fetcher's signature.
        monkeypatch.setattr(
            script.datasets, name, create_autospec(getattr(script.datasets, name), side_effect=stand_in)
        )
        script.main(["my data"])
        command = shlex.split(capsys.readouterr().out.splitlines()[-1])
        assert main([*command[1:], "--dry-run"]) == 0
        return pd.read_csv("my data/labels.tsv", sep="\t"), capsys.readouterr().out

    return fetch


def test_oasis(fetch, tmp_path):
    scans = {number: f"OAS1_{number:04}_MR1" for number in range(1, 17)}
    maps = [numbered(n, tmp_path / s / f"mwrc1{s}_mpr_anon_fslswapdim_bet.nii.gz") for n, s in scans.items()]
    about = {
        "id": scans.values(),
        "mf": list("FFMM") * 4,
        "age": [25, 30, *range(60, 74)],
        "etiv": range(1400, 1416),
    }
    about["cdr"] = [np.nan, 0, *[0, 0.5] * 6, 0, 2]
    (tmp_path / "terms.txt").write_text("Terms")
    bunch = Bunch(gray_matter_maps=maps, ext_vars=pd.DataFrame(about)[::-1], data_usage_agreement="terms.txt")
    table, printed = fetch(oasis, "fetch_oasis_vbm", [bunch])
    assert numbers(table) == [int(each[-4:]) for each in table["participant_id"]]
    assert table["group"].fillna("").tolist() == ["dementia", "control"] * 7 + ["control", ""]
    assert "dementia (positive): 7 rows; control (negative): 7 rows" in printed


def test_haxby(fetch, tmp_path):
    bold = save_volume(
        np.random.default_rng(0).normal(1000, 5, (5, 4, 3, 36)), tmp_path / "subj2" / "bold.nii.gz"
    )
    mask = save_volume(np.arange(60).reshape(5, 4, 3) < 24, tmp_path / "mask4_vt.nii.gz")
    lines = [f"{label} {run}\n" for run in range(6) for label in ("rest", "face", "house") for _ in range(2)]
    (tmp_path / "labels.txt").write_text("labels chunks\n" + "".join(lines))
    bunch = Bunch(func=[str(bold)], mask_vt=[str(mask)], session_target=[str(tmp_path / "labels.txt")])
    table, printed = fetch(haxby, "fetch_haxby", [bunch])
    assert table.iloc[8].tolist() == [8, "face", 1]
    assert "24, each with 24 features" in printed
    assert "6, by run" in printed


def test_localizer_with_a_map_missing(fetch, tmp_path):
    def stand_in(contrasts, **_):
        side = {"left button press": 100, "right button press": 200}[contrasts[0]]
        paths = {
            side + n: tmp_path / "brainomics_data" / f"S{n:02}" / f"cmaps_{side}.nii.gz" for n in range(1, 9)
        }
        about = pd.DataFrame({"participant_id": [f"S{n:02}" for n in range(1, 9)], "age": range(21, 29)})
        return Bunch(cmaps=[numbered(n, path) for n, path in paths.items() if n != 103], ext_vars=about)

    table, printed = fetch(localizer, "fetch_localizer_contrasts", stand_in)
    assert (
        numbers(table) == (table["condition"].map({"left": 100, "right": 200}) + table["age"] - 20).tolist()
    )
    assert "7 have both labels" in printed


def test_olivetti(fetch):
    grey = np.random.default_rng(0).integers(256, size=(30, 64, 64))
    bunch = Bunch(images=np.float32(grey / 255), target=np.arange(30) // 10)
    table, printed = fetch(olivetti, "fetch_olivetti_faces", [bunch])
    np.testing.assert_array_equal(Image.open(f"my data/{table['image'][12]}"), grey[12])
    assert table["person"][12] == "s02"
    assert "20, each with 4,096 features" in printed


def test_a_failed_download_leaves_nothing(fetch, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        fetch(olivetti, "fetch_olivetti_faces", OSError("no network"))
    assert "Could not fetch the data: no network" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
