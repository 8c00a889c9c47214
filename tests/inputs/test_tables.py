import csv
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from neuroprct.core.errors import InputError
from neuroprct.inputs.table_study import read_study
from neuroprct.inputs.tables.cells import to_numbers
from neuroprct.inputs.tables.reading import read_table
from tests.studies import changed, refusal, samples

CLEAN = samples().replace({"control": "contrôle"})
CSV, TSV = CLEAN.to_csv(index=False), CLEAN.to_csv(index=False, sep="\t")
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",")
LINES = CSV.splitlines(keepends=True)

SAVED_AS = {
    "csv": CSV.encode(),
    "tsv": TSV.encode(),
    "semicolons and decimal commas": EUROPEAN.encode(),
    "tabs and decimal commas": CLEAN.to_csv(index=False, sep="\t", decimal=",").encode(),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=",").encode(),
    "aligned with spaces": CLEAN.to_string(index=False).encode(),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": TSV.encode("utf-16"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "crlf": CSV.replace("\n", "\r\n").encode(),
    "cr": CSV.replace("\n", "\r").encode(),
    "blank rows": ("\n" + CSV.replace("\n", "\n,,,\n\n")).encode(),
    "title": ("Cohort, second wave\nExported:,3 May,,,,,,,,\n\n" + CSV).encode(),
    "title with commas over semicolons": ("Wave 2, Oslo\nDraft, May\n" + EUROPEAN).encode(),
    "separator hint": ("sep=;\n" + EUROPEAN).encode(),
    "header repeated": "".join(LINES[:9] + LINES[:1] + LINES[9:]).encode(),
    "pandas index": CLEAN.to_csv().encode(),
    "row names without a header": CLEAN.to_csv(index_label=False, sep="\t").encode(),
    "write.table": CLEAN.to_csv(index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC).encode(),
    "spaces and decimal commas": CLEAN.to_csv(index=False, sep=" ", decimal=",").encode(),
    "rows that end in a separator": (LINES[0] + "".join(LINES[1:]).replace("\n", ",\n")).encode(),
    "empty columns": "".join(f",{line.strip()},,\n" for line in LINES).encode(),
    "spaces around cells": CSV.replace(",", " ,\u00a0").encode(),
    "other letter case": CSV.replace("group", " Group").replace("participant_id", "Participant ID").encode(),
    "labels retyped": CSV.replace("patient", "Patient ", 3).encode(),
    "true minus signs": CSV.replace(",-", ",\u2212").encode(),
    "footnote": (CSV + "\nAges are at the first visit\n").encode(),
}


def assert_reads_as_clean(path, **options):
    study = read_study(path, target="group", positive="patient", features="M*", confounds=["age"], **options)
    np.testing.assert_array_equal(study.dataset.matrix, CLEAN.filter(like="M"))
    np.testing.assert_array_equal(study.confounds[:, 0], CLEAN["age"])
    assert study.y.tolist() == [True, False] * 10
    assert study.groups.tolist() == CLEAN["participant_id"].tolist()
    assert study.record.labels == ("contrôle", "patient")


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(tmp_path, form):
    (tmp_path / "table.csv").write_bytes(SAVED_AS[form])
    assert_reads_as_clean(tmp_path / "table.csv")


def test_workbook_with_a_title_and_several_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Second wave"]}).to_excel(book, sheet_name="About", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Cohort"
    assert_reads_as_clean(path, sheet="data")
    assert read_table(path, "Data").rows[0] == 5
    assert "--sheet picks another sheet: Data" in refusal(assert_reads_as_clean, path)
    assert "About, Data" in refusal(read_table, path, "Results")


def test_a_workbooks_text_with_decimal_commas_does_not_rescale_its_numbers(tmp_path):
    cells = {"M1": ["1,5", "2,25", 1.234, "3,5"], "M2": ["1.234", "12.500", "7", "950"]}
    pd.DataFrame({"group": [0, 1, 0, 1], **cells}).to_excel(tmp_path / "book.xlsx", index=False)
    study = read_study(tmp_path / "book.xlsx", target="group", features="M*", allow_outliers=True)
    assert study.dataset.matrix.T.tolist() == [[1.5, 2.25, 1.234, 3.5], [1234, 12500, 7, 950]]


def save_workbook(table, path, **cells):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        table.to_excel(book, sheet_name="Data", index=False)
        for place, value in cells.items():
            book.sheets["Data"][place] = value
    return path


@pytest.mark.parametrize("stray", [{}, {"ZZ9000": " "}], ids=["loaded", "streamed"])
@pytest.mark.parametrize("column", ["participant_id", "group", "age", "sex", "M3"])
def test_a_formulas_error_is_never_a_blank_or_a_value(tmp_path, column, stray):
    path = save_workbook(changed(CLEAN, 4, **{column: "#REF!"}), tmp_path / "t.xlsx", **stray)
    options = {"target": "group", "positive": "patient", "features": "M*", "confounds": ["age", "sex"]}
    assert "#REF!" in refusal(read_study, path, **options)


def test_errors_in_unused_columns_do_no_harm(tmp_path):
    assert_reads_as_clean(save_workbook(CLEAN.assign(ratio="#DIV/0!"), tmp_path / "t.xlsx"))


@pytest.mark.parametrize("stray", [" ", "checked", 0])
def test_a_cell_far_from_the_table_costs_no_memory(tmp_path, stray):
    path = save_workbook(CLEAN, tmp_path / "t.xlsx", XFD200000=stray)
    tracemalloc.start()
    assert_reads_as_clean(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


THICKNESS = pd.DataFrame({"group": [0, 1] * 10, "left": np.arange(2101, 2141, 2) / 1000})


@pytest.mark.parametrize("separator", ["\t", ";", ",", " "])
@pytest.mark.parametrize("notes", [["1,2"] + ["1"] * 19, ["1,2", "2,3"] * 10, ["1.234.567"] + ["x"] * 19])
def test_notes_in_an_unused_column_do_not_rescale_the_others(tmp_path, separator, notes):
    table = THICKNESS.assign(right=THICKNESS["left"], notes=notes)
    table.to_csv(tmp_path / "t.txt", sep=separator, index=False)
    study = read_study(tmp_path / "t.txt", target="group", features="left", confounds="right")
    np.testing.assert_array_equal(study.dataset.matrix[:, 0], THICKNESS["left"])
    np.testing.assert_array_equal(study.confounds[:, 0], THICKNESS["left"])


def test_a_version_number_does_not_make_thousands_of_decimal_commas(tmp_path):
    THICKNESS.assign(version="7.1").to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    study = read_study(tmp_path / "t.csv", target="group", features="left")
    np.testing.assert_array_equal(study.dataset.matrix[:, 0], THICKNESS["left"])


def test_a_column_of_measurements_settles_the_mark_unless_it_is_outnumbered(tmp_path):
    table = THICKNESS.assign(height=[f"1,{60 + row}" for row in range(20)])
    table.to_csv(tmp_path / "t.csv", sep=";", index=False)
    assert read_study(tmp_path / "t.csv", target="group", features="left").dataset.matrix[0, 0] == 2101
    table.assign(**dict.fromkeys("abcd", table["left"])).to_csv(tmp_path / "t.csv", sep=";", index=False)
    assert "sets thousands apart" in refusal(read_study, tmp_path / "t.csv", target="group", features="left")


def test_volumes_on_both_sides_of_a_million_keep_one_scale(tmp_path):
    (tmp_path / "t.csv").write_text("group;icv;wm\n0;1.456.789;456.100\n1;987.654;399.250\n")
    study = read_study(tmp_path / "t.csv", target="group", features="2:")
    assert study.dataset.matrix.tolist() == [[1456789, 456100], [987654, 399250]]


@pytest.mark.parametrize(
    ("cells", "mark", "expected"),
    [
        (["1,234", "0,5"], ".", [1.234, 0.5]),
        (["1,234", "1,234.5", "1,000,000"], "", [1234, 1234.5, 1e6]),
        (["1.234", "1.234,5", "1 234,5"], "", [1234, 1234.5, 1234.5]),
        (["987.654", "1.456.789"], ".", [987654, 1456789]),
        (["987,654", "1,456,789"], ",", [987654, 1456789]),
        (["1.234", "7"], ",", [1234, 7]),
        (["1.234", "0.5"], ",", [1.234, 0.5]),
        (["2.513", "2.514", "2.515", "2.516", "2,5"], "", [2.513, 2.514, 2.515, 2.516, 2.5]),
        (["1,234", "1.234"], "", [np.nan, 1.234]),
        (["1,5E-3", "+2", ".5"], "", [0.0015, 2, 0.5]),
        (["89+", "inf", "1_0", "1e999", "1,2,3", "5%"], ".", [np.nan] * 6),
    ],
)
def test_numbers_follow_the_evidence_of_their_column(cells, mark, expected):
    np.testing.assert_array_equal(to_numbers(np.array(cells), mark), expected)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("id,group\n007,NA\n1,None\n", ["id", "group"], [2, 3]),
        ("image\nmy scans/a.nii\nmy scans/b, c.nii\n", ["image"], [2, 3]),
        ("id,,group\na,1,x\nb,2,y\nc,3,x\n", ["id", "column 2", "group"], [2, 3, 4]),
        ("id,age,,group\na,,1,x\nb,7,2,y\nc,8,3,x\n", ["id", "age", "column 3", "group"], [2, 3, 4]),
        (",group\na,x\nb,y\n", ["column 1", "group"], [2, 3]),
        ("Spectra\nid,400,410\na,1,2\nb,3,4\n", ["id", "400", "410"], [3, 4]),
        ('id,"age\nin years"\na,1\nb,2\n', ["id", "age in years"], [2, 3]),
    ],
)
def test_the_header_is_found(tmp_path, text, names, rows):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv")
    assert (table.names, table.rows.tolist()) == (names, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        ("id,group\n", "needs a header"),
        ('id,group\na,x\n"b,y\nc,x\n', "row 3: a quotation mark"),
        ("id,age,group\na,1,x\nb,2,5,y\nc,3,x\n", "have more: 3"),
        ("age\tsex\tgroup\n7\tF\tx\t1\n7\tF\ty\t2\n", "have more: 2, 3"),
        ("id,group,age\na,x,30,1\nb,y,40,2\nc,x,50,3\n", "have more: 2, 3, 4"),
        ("id,age,group\n1,30.5,x,1\n2,40,y,2\n3,50,x,3\n", "have more: 2, 3, 4"),
        ("\0\1\2", "is not a table"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    assert message in refusal(read_table, tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_damaged_tables_give_no_traceback(tmp_path, name):
    path, random, refused = tmp_path / name, np.random.default_rng(0), 0
    CLEAN.to_excel(path, index=False) if name.endswith("xlsx") else path.write_text(CSV)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for trial in range(80):
        damaged = whole[: random.integers(1, len(whole))].copy() if trial % 2 else whole.copy()
        damaged[random.integers(len(damaged), size=3)] = random.integers(256, size=3)
        path.write_bytes(damaged.tobytes())
        try:
            read_study(path, target="group", positive="patient", features="M*", confounds=["age", "sex"])
        except InputError:
            refused += 1
    assert refused > 20


def test_published_tables_read_as_pandas_reads_them(real_data):
    paths = [*(real_data / "participant_tables").glob("*.tsv"), real_data / "tables" / "gastric.csv"]
    for path in paths:
        expected = pd.read_csv(path, sep=None, engine="python", dtype=str, keep_default_na=False)
        assert read_table(path).cells.tolist() == expected.map(str.strip).to_numpy().tolist()
    ixi = read_table(real_data / "participant_tables" / "IXI.xls")
    assert ixi.cells.shape == (619, 12)
    assert ixi.cells[:3, ixi.names.index("IXI_ID")].tolist() == ["1", "2", "12"]


def test_the_published_workbook_equals_its_csv(real_data):
    options = {"target": "Class", "positive": "GC", "negative": "HE", "features": "M1:M149"}
    book, text = (read_study(real_data / "tables" / f"gastric.{kind}", **options) for kind in ("xlsx", "csv"))
    np.testing.assert_array_equal(book.dataset.matrix, text.dataset.matrix)
    assert book.dataset.row_names == text.dataset.row_names
    assert len(book.record.left_out) == 57
