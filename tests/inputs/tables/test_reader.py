import gzip

import numpy as np
import pandas as pd
import pytest
import torch

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Options, open_reader
from lit_pretrain.inputs.tables import delimited

FRAME = pd.DataFrame(
    {
        "weight": [1234.5, 0.25, None, -3.0],
        "town": ["Århus", "Köln, Süd", "Århus", None],
        "count": [1, 2, 3, 1],
        "label": ["fêlé", "ok", None, "None"],
    }
)
CLEAN = FRAME.to_csv(index=False)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")
EXPECTED = [[1234.5, 1, 1], [0.25, 0, 2], [np.nan, 1, 3], [-3, -1, 1]]

FORMS = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": EUROPEAN.encode(),
    "thousands": EUROPEAN.replace("1234,5", "1.234,5").replace("-3", "−3").encode(),
    "ornaments": CLEAN.replace("1234.5", '"$1,234.50"')
    .replace("0.25", "25%")
    .replace("-3.0", "(3)")
    .encode(),
    "spaced thousands": EUROPEAN.replace("1234,5", "1\u00a0234,5 €").encode(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "title": f"Inspections, by town\n\nExported today\n{CLEAN}".encode(),
    "padded title": f"sep=;\nInspections;;;\n;;;\n{EUROPEAN}".encode(),
    "blank rows": CLEAN.replace("ok\n", "ok\n\n,,,\n  \n").encode() + b",,,\n\n",
    "total": f"{CLEAN}1231.75,Total,7,\n".encode(),
    "trailing minus and wide digits": CLEAN.replace("-3.0", "\uff13-").encode(),
    "index": FRAME.to_csv().encode(),
    "missing marks": FRAME.to_csv(index=False, na_rep="NA").encode(),
    "spaces and case": CLEAN.replace("count,label", " count , Label")
    .replace("Århus,3", " ÅRHUS , 3")
    .encode(),
    "trailing delimiter": CLEAN.replace("\n", ",\n").encode(),
}


@pytest.fixture
def table(tmp_path):
    def open_table(content, name="data.csv", **options):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_reader(tmp_path / name, Options(**options))

    return open_table


def proposed(reader):
    return reader.propose(np.arange(len(reader.index())), np.arange(0))


def values(reader, wanted=None):
    return torch.cat(list(reader.read(wanted or proposed(reader)))).numpy()


def check_clean(reader):
    assert reader.index().label.tolist() == ["fêlé", "ok", "", "None"]
    assert [(c.name, c.categories, c.has_gaps) for c in proposed(reader).inputs] == [
        ("weight", [], True), ("town", ["köln, süd", "århus"], False), ("count", [], False),
    ]  # fmt: skip
    np.testing.assert_array_equal(values(reader), EXPECTED)


@pytest.mark.parametrize("name", FORMS)
def test_every_way_of_saving_gives_the_same_table(table, name):
    check_clean(table(FORMS[name]))


def test_parquet_and_compressed_files_give_it_too(table):
    check_clean(
        table(
            FRAME.astype({"town": "category"}).iloc[[0, 1, 2, 3]].to_parquet(index=True),
            "t.PARQUET",
        )
    )
    check_clean(table(gzip.compress(CLEAN.encode()), "t.csv.gz"))


def test_a_file_is_read_in_parts_and_a_late_fault_has_its_row(table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    frame = pd.DataFrame({"a": np.arange(300) / 4, "label": np.arange(300) % 2})
    reader = table(frame)
    assert reader.sheet.columns["a"].num_chunks > 5
    np.testing.assert_array_equal(values(reader)[:, 0], frame.a)
    with pytest.raises(
        DataError, match=r"column a holds numbers, but row 251 below the header has '62.5 kg'"
    ):
        values(table(frame.to_csv(index=False).replace("\n62.5,", "\n62.5 kg,")))


@pytest.mark.parametrize("text", ['a,label\n"1,234",x\n"2,500",y\n', "a;label\n1.234;x\n2.500;y\n"])
def test_a_mark_that_could_be_either_is_asked_about(table, text):
    with pytest.raises(DataError, match=r"column a has 1[.,]234.*--decimal"):
        values(table(text))
    either = [values(table(text, decimal=mark))[0, 0] for mark in ".,"]
    assert sorted(either) == pytest.approx([1.234, 1234])


def test_another_column_may_settle_the_mark(table):
    np.testing.assert_array_equal(
        values(table("a;b;label\n1.234;0,5;x\n2.500;1;y\n")), [[1234, 0.5], [2500, 1]]
    )


def test_each_column_gets_its_role(table):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "patientId": np.arange(60) // 3,
            "serial": 5000 + random.permutation(60),
            "stamp": np.arange(60) ** 2,
            "code": [f"A-{n}" for n in range(60)],
            "comment": [f"seen on day {n // 1.1}" for n in range(60)],
            "price": random.choice(10**6, 60, replace=False),
            "body mass index": random.normal(size=60),
            "paid": np.arange(60) % 2 == 0,
            "rooms": np.resize(["1", "2", "3+"], 60),
            "zip": np.resize([1010, 8020], 60),
            "site": "north",
            "empty": None,
            "later": random.normal(size=60),
            "y": np.arange(60) % 3,
        }
    )
    wanted = proposed(table(frame, label="Y", ignore=["later"], roles={"zip": "category"}))
    assert {column.name: column.role for column in wanted.columns} == {
        "patientId": "ID", "serial": "ID", "stamp": "ID", "code": "ID", "comment": "text",
        "price": "number", "body mass index": "number", "paid": "category", "rooms": "category",
        "zip": "category", "site": "constant", "empty": "constant", "later": "ignored",
        "y": "label",
    }  # fmt: skip
    assert wanted.id == "serial" and proposed(table(frame, id="code")).id == "code"


def test_new_rows_are_matched_by_name_and_may_hold_new_categories(table):
    wanted = proposed(table(CLEAN))
    new = table("Count;extra;town;weight\n7;x;Oslo;\n8;y;århus;2,5\n")
    np.testing.assert_array_equal(values(new, wanted), [[np.nan, -1, 7], [2.5, 1, 8]])
    with pytest.raises(DataError, match=r"has no column named town. It has: weight, count"):
        values(table("weight,count\n1,2\n"), wanted)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,label\n", "no rows"),
        ("a,label\n1.5,x\n2,y\n3,x\n#DIV/0!,y\n", "row 4 below the header has '#DIV/0!'"),
        ("a,a,label\n1,2,x\n", "2 columns named a"),
        (CLEAN + "1,2,3,4,5\n", "Expected 4 columns, got 5"),
        ("id,label\n1,x\n2,y\n", "no column of numbers or categories"),
    ],
)
def test_faults_are_named(table, content, message):
    with pytest.raises(DataError, match=f"data.csv.*{message}"):
        values(table(content))


def test_a_workbook_is_refused_by_name(table):
    with pytest.raises(DataError, match=r"book.xlsx isn't a folder of images"):
        table("PK", "book.xlsx")


def test_known_columns_show_the_header_under_a_title_as_wide(table):
    assert table("Exported,2024-05-01\na,b\n1,2\n", columns=["a", "b"]).sheet.columns.keys() == {"a", "b"}
