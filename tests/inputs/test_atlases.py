"""Atlases, and label tables laid out as their publishers lay them out."""

import tracemalloc

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from neuroprct import InputError
from neuroprct.inputs.images.atlas import Atlas
from neuroprct.inputs.loading import load_dataset
from tests.inputs.image_makers import SHAPE, cohort_paths, image

NAMES = ["Amygdala_L", "Area 17", "3rd Ventricle", "Cingulate gyrus, anterior", "Précuneus"]
NUMBERED = dict(enumerate(NAMES, 1))


def slabs(numbers, dtype=np.int32):
    values = np.zeros(SHAPE, dtype)
    for place, number in enumerate(numbers):
        values[place] = number
    return image(values)


def named(labels, numbers=NUMBERED):
    return Atlas.read(slabs(numbers), labels, None).names


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "labels.txt"
        path.write_text(text, encoding="utf-8")
        return path

    return save


def lines(form):
    return "".join(form.format(n=n, less=n - 1, back=6 - n, name=name) + "\n" for n, name in NUMBERED.items())


LAYOUTS = {
    "BIDS": "index\tname\tabbreviation\tcolor\tmapping\n" + lines("{n}\t{name}\tA{n}\t#ff000{n}\t{back}"),
    "networks": "index\tlabel\tnetwork_name\tindex_17network\n"
    + lines("{n}\t{name}\tNetwork no. {n}\t{back}"),
    "row index": ",index,id,name\n" + lines('{less},{less},{n},"{name}"'),
    "R's row names": '"id" "name"\n' + lines('"{back}" {n} "{name}"'),
    "row index, no headings": ",0,1,2,3,4\n" + lines('{less},{n},"{name}",{back},20,30'),
    "wrapped cells": "index,name\n" + lines('{n},"{name}"').replace(" ", "\n"),
    "decimal commas": lines("{n}\t{name}\t12,{back}"),
    "titles": "My atlas;;\nVersion;2;\n\nNr;Bezeichnung;Lappen\n" + lines("{n};{name};frontal"),
    "CAT12": "ROIid;ROIabbr;ROIname;ROIcolor\n" + lines("{n};l{n}A;{name};{back} 20 30"),
    "no header": lines("#00ff0{n}\t{n}\tA{n}\t{name}\tDefault mode network"),
    "FreeSurfer": "#No. Label Name: R G B A\n0 Unknown 0 0 0 0\n"
    + lines("{n}  {name}   {back} 20\t30 0 # new"),
    "single spaces": lines("{n} {name} {back} 20 30 0"),
    "tissue types": lines("{n}\t{name}  {back} 20 30 0 2"),
    "MRtrix": lines("{n}   L.A{n}   {name}   {back} 20 30 255"),
    "Schaefer text": lines("{n}\t{name}\t{back}\t18\t131\t0"),
    "Schaefer lut": lines("{n} 0.47059 0.07059 0.5{n} {name}"),
    "Workbench": lines("{name}\n{n} {back} 18 131 255"),
    "ITK-SNAP": '# IDX -R- -G- -B-\n 0 0 0 0 0 0 0 "Clear Label"\n'
    + lines('  {n} {back} 0 9   1 1 1   "{name}"'),
    "MRIcron": lines("{n} {name} 200{n}"),
    "MRIcron's codes": lines("1{n} {name} {n}"),
    "AAL text": lines("F{n}G\t{name}\t{n}"),
    "number and name": "Regions of my atlas\n" + lines("{n} {name}"),
    "names alone": "Region\nBackground\n" + lines("{name}"),
    "FSL probabilistic": "<atlas><header><type>Probabalistic</type></header><data>"
    + lines('<label index="{less}" x="{back}" y="1" z="{n}">{name}</label>')
    + "</data></atlas>",
    "FSL label": '<atlas><header><type>Label</type></header><data><label index="0">Unclassified</label>'
    + lines('<label index="{n}" x="{back}" y="1" z="2">{name}</label>')
    + "</data></atlas>",
    "SPM and AAL XML": '<?xml version="1.0" encoding="UTF-8"?><atlas><header><name>A</name></header><data>'
    + lines("<label><index>{n}</index><short_name>A{n}</short_name><name>{name}</name></label>")
    + "</data></atlas>",
    "Neuromorphometrics": "<LabelList>"
    + lines("<Label><Name>{name}</Name><Number>{n}</Number><RGBColor>1 2 3</RGBColor></Label>")
    + "</LabelList>",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("present", [[1, 2, 3, 4, 5], [1, 2, 3, 4], [2, 5]], ids=str)
def test_layouts(saved, layout, present):
    assert named(saved(LAYOUTS[layout]), present) == {number: NUMBERED[number] for number in present}


@pytest.mark.parametrize("colours", ["9 8 7 0 3", "9 8 7", "9\t8 7 0", "9 8 7 0 #new", ""])
def test_an_irregular_line_keeps_its_colours_out_of_its_name(saved, colours):
    text = f"1 Insula 1 2 3 0\n2 Cuneus {colours}\n3 Pons 4 5 6 0\n"
    assert named(saved(text), [1, 2, 3]) == {1: "Insula", 2: "Cuneus", 3: "Pons"}


@pytest.mark.parametrize("form", ["{name}", "{n} {name}", "{n} {name} 1 2 3 0"])
def test_some_names_end_in_a_number(saved, form):
    names = {1: "Insula", 2: "Area 17", 3: "Pons", 4: "Lobule 1"}
    text = "\n".join(form.format(n=number, name=name) for number, name in names.items())
    assert named(saved(text), names) == names


@pytest.mark.parametrize("form", ["{} Area {}", "{}\tArea {}", "{} Area {} 10 20 30 0", "{} Area {} 2001"])
def test_names_that_all_end_in_a_number_keep_it(saved, form):
    text = "\n".join(form.format(number, number + 16) for number in (1, 2, 3))
    assert named(saved(text), [1, 2, 3]) == {1: "Area 17", 2: "Area 18", 3: "Area 19"}


@pytest.mark.parametrize(
    "text",
    [
        "Other ID,Label Name,Our ID,\n,,RH,LH\n3,Insula,2,1\n4,Cuneus,4,3\n5,Vermis,5,5\n",
        "Lobe,Name,Label ID.L,Label ID.R\nA,Insula,1,2\n,Cuneus,3,4\nB,Vermis,5,5\n",
        "id,label,hemisphere\n1,Insula,L\n2,Insula,R\n3,Cuneus,L\n4,Cuneus,R\n5,Vermis,B\n",
    ],
)
def test_names_say_the_side(saved, text):
    expected = ["Left Insula", "Right Insula", "Left Cuneus", "Right Cuneus", "Vermis"]
    assert list(named(saved(text)).values()) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{less}\t{name}"), "Add 1"),
        ("1\tBackground\n" + "".join(f"{n + 1}\t{name}\n" for n, name in NUMBERED.items()), "Subtract 1"),
        ("old_id\tnew_id\tname\n" + lines("{n}\t{back}\t{name}"), "'old_id', 'new_id' could each"),
        (lines("{n}\t{name}") + "2\tCuneus\n", "several names for the regions 2"),
        (lines("10{n} {name} {n} 20 30 0"), "names none"),
        ("<atlas><data>", "damaged"),
        ("\0\1\2", "not a label table"),
        ("", "holds no names"),
        ("index\tcolor\n" + lines("{n}\t#ff0000"), "holds no names"),
        ('index,name\n1,a\n2,b\n3,"c\n4,d\n', "damaged"),
    ],
)
def test_doubtful_tables_are_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        named(saved(text), [1, 2, 3, 4])


def test_labels_in_python_and_in_a_workbook(tmp_path):
    lut = pd.DataFrame({"index": np.arange(6.0), "name": ["Background", *NAMES], "color": "#000000"})
    lut.to_excel(tmp_path / "labels.xlsx")
    frames = [lut, lut[::-1].reset_index(drop=True)[:-1], lut.set_index("index"), lut[["name"]]]
    others = [
        list(NUMBERED.items()),
        np.char.encode(NAMES, "utf-8"),
        {str(n): a for n, a in NUMBERED.items()},
    ]
    for labels in [*frames, *others, tmp_path / "labels.xlsx"]:
        assert named(labels) == NUMBERED
    for labels in (["7", "9"], {1: 7, 2: 9}, pd.DataFrame({"index": [1, 2], "name": ["7", "9"]})):
        assert named(labels, [1, 2]) == {1: "7", 2: "9"}


def test_surface_label_files_must_name_every_region(tmp_path):
    names = ["unknown", *NAMES]
    colours = np.arange(1, 25).reshape(6, 4)
    nib.freesurfer.write_annot(tmp_path / "lh.annot", np.arange(6), colours, names)
    table = nib.gifti.GiftiLabelTable()
    for key, name in enumerate(names):
        table.labels.append(nib.gifti.GiftiLabel(key))
        table.labels[-1].label = name
    nib.GiftiImage(labeltable=table).to_filename(tmp_path / "lh.label.gii")
    for path in (tmp_path / "lh.annot", tmp_path / "lh.label.gii"):
        assert named(path) == NUMBERED
        with pytest.raises(InputError, match="one hemisphere"):
            named(path, [2, 3, 1002, 2002])


@pytest.mark.parametrize(
    ("dtype", "numbers"), [(np.uint8, [1, 2, 57, 116]), (np.int16, [2, 41, 11101, 12175])]
)
def test_a_scale_factor_is_rounded_away(tmp_path, dtype, numbers):
    atlas = slabs(numbers, dtype)
    nib.Nifti1Image(atlas.get_fdata(), atlas.affine, atlas.header).to_filename(tmp_path / "atlas.nii")
    assert np.abs(nib.load(tmp_path / "atlas.nii").get_fdata() - atlas.get_fdata()).max() > 0.01
    assert_array_equal(Atlas.read(tmp_path / "atlas.nii", None, None).image.values, atlas.dataobj)


@pytest.mark.parametrize("values", [[1, 1.1, 2, 200], [0.2, 0.9, 1], [1.3, 2, 70000], [1e-4]])
def test_interpolated_atlases_and_probabilities_are_refused(values):
    with pytest.raises(InputError, match="not region numbers"):
        Atlas.read(slabs(values, np.float32), None, None)


def test_memory_does_not_grow_with_the_region_numbers():
    labels = {0: "root", 8: "Cortex", 20_000_001: "Nucleus"}
    tracemalloc.start()
    names = named(labels, [8, 20_000_001])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(names.values()) == ["Cortex", "Nucleus"]
    assert peak < 10**7


def test_cerebra_has_its_insulae_on_their_own_sides(real_data):
    space = load_dataset(
        cohort_paths(real_data / "pain_4mm")[:4],
        atlas=real_data / "atlas/CerebrA.nii.gz",
        atlas_labels=real_data / "atlas/CerebrA_LabelDetails.csv",
    ).space
    assert len(space.region_names) == 102
    assert all(name.startswith(("Left ", "Right ")) for name in space.region_names.values())
    regions = space.region_of_feature()
    assert space.coords[regions == "Left Insula", 0].max() < -20
    assert space.coords[regions == "Right Insula", 0].min() > 20
