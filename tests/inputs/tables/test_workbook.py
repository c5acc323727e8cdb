import datetime as dt
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import DataError
from lit_pretrain.inputs import limits

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "part_id": [f"{number:03}" for number in range(40)],
        "made": pd.Timestamp("2024-01-03") + pd.to_timedelta(RANDOM.permutation(400)[:40], "D"),
        "weight": RANDOM.uniform(1, 9, 40).round(3),
        "share": RANDOM.integers(1, 99, 40) / 100,
        "count": RANDOM.integers(1000, 1020, 40),
        "colour": RANDOM.choice(["rot", "grün"], 40),
        "label": RANDOM.choice(["ok", "worn", None], 40),
    }
)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([None if cell is pd.NA or cell != cell else cell for cell in row])
    book.save(path)
    return path


def rows_of(frame):
    return [list(frame), *map(list, frame.astype(object).to_numpy())]


def same_data(first, second):
    names = (list(own.survey.names.values()) for own in (first, second))
    return (first.fingerprint, first.input_format.inputs, next(names)) == (
        second.fingerprint,
        second.input_format.inputs,
        next(names),
    )


@pytest.fixture
def clean(tmp_path):
    CLEAN.to_csv(tmp_path / "clean.csv", index=False)
    return Files(tmp_path / "clean.csv")


@pytest.mark.parametrize("mark", ".,")
def test_a_workbook_as_people_keep_it_gives_the_data_of_its_clean_csv(tmp_path, clean, mark):
    header, *rows = rows_of(CLEAN)
    for place, row in enumerate(rows):
        row[3] = f"{100 * row[3]:.1f} %".replace(".", mark)
        if place % 3 == 0:
            row[1], row[2], row[4] = (
                f"{row[1]:%d %b %Y}",
                f"{row[2]:.4f}".replace(".", mark),
                str(row[4]),
            )
    total = ["Total", None, CLEAN.weight.sum(), CLEAN.share.sum(), int(CLEAN["count"].sum())]
    table = [["Parts, first quarter"], ["Printed", dt.date(2025, 1, 1)], [], header, *rows[:9], []]
    moved = [[None, *row] for row in (*table, *rows[9:], [" "], total)]
    data = Files(workbook(tmp_path / "b.xlsx", Notes=[["Ask Accounts"]], Parts=moved, Empty=[]))
    assert same_data(data, clean) and "Skipped above the header of b.xlsx: 2 rows." in data.notes


def test_a_sheet_is_named_where_several_would_do(tmp_path, clean):
    path = workbook(tmp_path / "b.xlsx", Old=rows_of(CLEAN[:20]), **{"New parts": rows_of(CLEAN)})
    assert same_data(Files(path, sheet="new parts"), clean)
    for sheet, fault in {
        None: "Old, New parts. Name one with --sheet",
        "x": "no sheet named x",
    }.items():
        with pytest.raises(DataError, match=fault):
            _ = Files(path, sheet=sheet).survey


def test_what_is_no_table_or_too_large_is_refused(tmp_path, monkeypatch):
    faults = {"is empty": [], "has a header, but no rows": [["a", "label"]]}
    for fault, rows in faults.items():
        with pytest.raises(DataError, match=fault):
            _ = Files(workbook(tmp_path / "b.xlsx", One=rows)).survey
    book = openpyxl.load_workbook(path := workbook(tmp_path / "far.xlsx", One=rows_of(CLEAN)))
    book.active["XFD5000"] = 1
    book.save(path)
    with pytest.raises(DataError, match="spans over 10 million cells"):
        _ = Files(path).survey
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", bytes(10**6))
    monkeypatch.setattr(limits, "UNPACKED_ALLOWANCE", 10**5)
    with pytest.raises(DataError, match="unpacks to over"):
        _ = Files(path).survey


def test_merged_cells_group_their_rows_and_a_formula_needs_its_value(tmp_path):
    rows = CLEAN.drop(columns="part_id").assign(patient_id=np.arange(40) // 4, label="ok")
    rows.loc[::3, "label"] = "worn"
    book = openpyxl.load_workbook(path := workbook(tmp_path / "b.xlsx", One=rows_of(rows)))
    for top in range(2, 42, 4):
        book.active.merge_cells(f"G{top}:G{top + 3}")
    book.save(path)
    assert len(set(Files(path, copies="none").survey.ties.units)) == 10
    book.active["B2"] = "=1+1"
    book.save(path)
    with pytest.raises(DataError, match="formula in B2 has no saved value"):
        _ = Files(path).survey
