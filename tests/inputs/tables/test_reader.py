import gzip
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.inputs import Options, open_reader
from lit_pretrain.inputs.labels import settle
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
    "a mean by another name": f"{CLEAN}410.58,Ø,1.75,\n".encode(),
    "old line ends": CLEAN.replace("\n", "\r").encode(),
    "big-endian": CLEAN.encode("utf-16-be"),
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
    index = reader.index()
    assert settle(index.label, index.value, None)[0].tolist() == ["fêlé", "ok", "", "None"]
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
        "patientId": "ID", "serial": "ID", "stamp": "number", "code": "ID", "comment": "text",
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
        (CLEAN + "1,2,3,4,5\n", "line 6 has 5 cells, but the header has 4"),
        ("0.5,1.5,a\n2,3,b\n", "has no header: its first row, 0.5, 1.5, a, is data"),
        (
            "file,label\n" + "".join(f"{n}.png,a\n" for n in range(30)),
            "this file as --label",
        ),
        ("id,label\n1,x\n2,y\n", "no column of numbers or categories"),
    ],
)
def test_faults_are_named(table, content, message):
    with pytest.raises(DataError, match=f"data.csv.*{message}"):
        values(table(content))


def test_a_damaged_workbook_is_named(table):
    with pytest.raises(DataError, match=r"book.xlsx can't be read as a workbook"):
        table("PK", "book.xlsx")


def test_known_columns_show_the_header_under_a_title_as_wide(table):
    assert table("Exported,2024-05-01\na,b\n1,2\n", columns=["a", "b"]).sheet.columns.keys() == {
        "a",
        "b",
    }


@pytest.mark.parametrize("word", ["€21", "≥61", "≤50K", "Ã©", "−1", "31–60", "日本"])
def test_valid_utf8_is_always_utf8(table, word):
    for encoding in (None, "cp1251"):
        reader = table(f"a,label\n1,{word}\n2,x\n", encoding=encoding)
        assert reader.index().label[0] == word and not reader.notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "cp1252"])
def test_the_only_accent_may_come_after_megabytes(table, encoding):
    content = "a,label\n" + "1.5,plain\n" * 150_000 + "2.5,fêlé\n"
    assert table(content.encode(encoding)).index().label.iloc[-1] == "fêlé"


def test_another_encoding_is_named(table):
    assert table("a,label\n1,брак\n".encode("cp1251"), encoding="cp1251").index().label[0] == "брак"
    assert "--encoding" in table("a,label\n1,брак\n".encode("cp1251")).notes[0]
    with pytest.raises(DataError, match="Name its --encoding"):
        table("a,label\n1,良品、要確認\n".encode("shift_jis"))
    with pytest.raises(ConfigError, match="--encoding klingon is unknown"):
        table(CLEAN, encoding="klingon")


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize(
    "order", [["x", "note", "label"], ["x", "label", "note"], ["note", "x", "label"]]
)
def test_a_stray_quote_swallows_no_rows(table, closed, order):
    frame = pd.DataFrame({"x": np.arange(30) / 2, "note": "fine", "label": "a"})
    frame.loc[9, "note"], frame.loc[20, "note"] = '"as new', 'pipe 12"' if closed else "fine"
    with pytest.raises(DataError, match="line 11 "):
        table(frame[order].to_csv(index=False, sep="\t", quoting=3))


def test_a_cell_may_hold_several_lines(table):
    frame = FRAME.assign(town="12 High St, Flat 4, top\nLeeds, UK")
    assert len(table(frame)) == 4


def test_trainings_mark_settles_only_a_tie(table):
    wanted = proposed(table("a;label\n0,5;x\n1200,25;y\n"))
    tie = table("a;b\n1.234;x\n")
    assert values(tie, wanted)[0, 0] == 1234 and "training's" in tie.notes[0]
    for clear in ("a;b\n1.234;0.5\n", "a,b\n1.234,x\n"):
        assert values(table(clear), wanted)[0, 0] == np.float32(1.234)


def summed(frame, *names):
    rows = frame.select_dtypes("number").agg(list(names)).round(2)
    return rows.assign(town=[f"合計 {name}" for name in names])


SALES = pd.DataFrame(np.random.default_rng(0).normal(50, 9, (24, 2)).round(2), columns=["a", "b"])
SALES = SALES.assign(town=np.resize(["x", "total"], 24), label=np.resize(["p", "q", "r"], 24))
HALVES = [SALES[:10], summed(SALES[:10], "sum"), SALES[10:], summed(SALES[10:], "sum")]


@pytest.mark.parametrize(
    "parts",
    [
        [SALES],
        [SALES, summed(SALES, "sum")],
        [SALES, summed(SALES, "mean", "std", "min", "max")],
        [summed(SALES, "sum"), SALES],
        HALVES,
        [*HALVES, summed(SALES, "sum")],
    ],
)
def test_summaries_are_skipped_under_any_name_and_no_other_row_is(table, parts):
    reader = table(pd.concat(parts)[list(SALES)])
    np.testing.assert_array_equal(values(reader)[:, :2], SALES[["a", "b"]].astype(np.float32))
    assert any("sum up the others" in note for note in reader.notes) == (len(parts) > 1)


def test_no_row_of_ordinary_tables_is_taken_for_a_summary(table):
    random = np.random.default_rng(0)
    for rows in range(8, 108):
        frame = pd.DataFrame(
            {"a": random.integers(5, size=rows), "b": random.integers(3, size=rows)}
        )
        assert len(table(frame.assign(label=random.normal(size=rows).round(3)))) == rows


def test_every_row_is_answered_in_its_place(table):
    wanted = proposed(table(SALES))
    content = pd.concat([SALES, summed(SALES, "sum")])[list(SALES)].to_csv(index=False)
    reader = table(content.replace("\n", "\n,,,\n", 1) + ",,,\n", purpose="answers")
    assert reader.names(wanted) == [str(n) for n in range(1, 27)]
    assert values(reader, wanted)[1, 0] == np.float32(SALES.a[0])
    assert "sum up the others: 26. They were kept" in reader.notes[0]


def test_a_number_that_sorts_the_rows_is_no_id(table):
    area = np.sort(np.random.default_rng(0).choice(np.arange(500, 700), 120, replace=False))
    frame = pd.DataFrame({"no": np.arange(120) + 1, "sqft": area, "label": area * 99.5})
    assert [c.role for c in proposed(table(frame)).columns] == ["ID", "number", "label"]


@pytest.mark.parametrize(
    ("column", "flags"),
    [
        (np.arange(120) * 7 + 100, '--ignore "x".*--data.roles "{x: number}"'),
        ([f"P{n // 4}" for n in range(120)], '--group "x".*--data.roles "{x: category}"'),
    ],
)
def test_a_column_that_could_be_an_id_and_decides_the_label_is_asked_about(table, column, flags):
    frame = pd.DataFrame({"x": column, "y": 0.5 * np.arange(120), "label": np.repeat([0, 1], 60)})
    with pytest.raises(DataError, match=flags):
        proposed(table(frame))
    assert len(proposed(table(frame, roles={"x": "category"})).inputs) == 2


@pytest.mark.parametrize(
    ("cells", "case", "categories"),
    [
        (["AA", "Aa", "aa"], "auto", ["AA", "Aa", "aa"]),
        (["AaBb", "AABB", "aabb"], "auto", ["AABB", "AaBb", "aabb"]),
        (["Red", "RED", "blue"], "auto", ["blue", "red"]),
        (["Red", "RED", "blue"], "keep", ["RED", "Red", "blue"]),
        (["Y", "y", "n"], "ignore", ["n", "y"]),
        (["Na", "K", "-"], "auto", ["-", "k", "na"]),
    ],
)
def test_codes_keep_their_case_and_words_do_not(table, cells, case, categories):
    reader = table(pd.DataFrame({"g": cells * 2, "label": "a"}), case=case)
    assert proposed(reader).inputs[0].categories == categories
    assert len(np.unique(values(reader))) == len(categories)
    assert any("--case" in note for note in reader.notes) == (case == "auto" and "Na" not in cells)


def test_what_parquet_declares_is_believed_and_what_is_left_out_is_not_converted(table):
    frame = pd.DataFrame({"shop": pd.Categorical([7, 3] * 5), "zip": ["01067", "80331"] * 5})
    content = pa.Table.from_pandas(
        frame.assign(label=1).rename_axis("who").iloc[[0, 1, 2, 3, 9, 4]]
    )
    content = content.append_column("digest", pa.array([b"\xff\xfe"] * 6, pa.binary(2)))
    parquet.write_table(content, buffer := io.BytesIO())
    for ignore, role in (["digest"], "ignored"), ([], "text"):
        reader = table(buffer.getvalue(), "t.parquet", ignore=ignore)
        assert {c.name: c.role for c in proposed(reader).columns} == {
            "shop": "category", "zip": "category", "label": "label", "who": "ID", "digest": role,
        }  # fmt: skip
        assert values(reader).shape == (6, 2)


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_column_in_other_units_is_named(table, factor):
    wanted = proposed(table(SALES))
    values(new := table(SALES.assign(b=SALES.b * factor), purpose="answers"), wanted)
    assert f"against {SALES.b.min():.5g} to {SALES.b.max():.5g}" in new.notes[0]
    assert "b spans" in new.notes[0] and "a spans" not in new.notes[0]


def test_two_label_columns_are_named(table):
    with pytest.raises(DataError, match="names several columns"):
        table(SALES, label="town,label").index()


def test_a_sparse_label_that_repeats_its_row_makes_no_subtotals(table):
    rows = pd.DataFrame({"kind": np.resize(list("abc"), 15), "label": [0, 1, 0, 0, 1] * 3})
    assert len(table(rows)) == 15


def test_a_total_of_figures_that_were_rounded_is_a_total(table):
    exact = np.random.default_rng(3).uniform(500, 9000, (40, 3))
    rows = pd.DataFrame(np.vstack([exact, exact.sum(0)]).round().astype(int), columns=list("abc"))
    assert (rows[:-1].sum() != rows.iloc[-1]).any()
    assert len(table(rows.assign(region=[*(f"r{n}" for n in range(40)), "Total"]))) == 40


def test_an_empty_line_of_a_single_column_gets_its_answer(table):
    wanted = proposed(table("x,label\n1,a\n5,b\n"))
    found = values(table("x\n1\n\n5\n", purpose="answers"), wanted)
    np.testing.assert_array_equal(found, [[1], [np.nan], [5]])


def test_control_characters_do_not_stop_valid_utf8(table):
    reader = table("x,label\n1,\x02é\x03\n2,\x1b[1mb\x1b[0m\n")
    assert reader.index().label.tolist() == ["\x02é\x03", "\x1b[1mb\x1b[0m"]


def test_trainings_mark_settles_the_text_of_a_frame(table):
    wanted = proposed(table("x;label\n1.234,5;a\n2.000,25;b\n"))
    frame = pd.DataFrame({"x": ["1.500"]}).to_parquet()
    assert values(table(frame, "new.parquet", purpose="answers"), wanted).item() == 1500


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_the_unit_in_which_times_are_stored_changes_nothing(table, unit):
    wanted = proposed(table("day,wait,label\n2024-01-01,60,a\n2024-02-01,90,b\n"))
    day, wait = pd.to_datetime(["2024-02-01"]), pd.to_timedelta([90], "s")
    frame = pd.DataFrame({"day": day.as_unit(unit), "wait": wait.as_unit(unit)}).to_parquet()
    assert values(table(frame, "new.parquet", purpose="answers"), wanted).tolist() == [[1, 90]]


def test_a_column_whose_categories_are_mostly_unknown_is_named(table):
    wanted = proposed(table("pet,label\ncat,a\ndog,b\ncat,a\n"))
    values(reader := table("pet\nowl\nowl\ncat\n", purpose="answers"), wanted)
    assert "pet has owl, where training had cat" in reader.notes[-1]
    values(reader := table("pet\nowl\ndog\ncat\n", purpose="answers"), wanted)
    assert not reader.notes


@pytest.mark.parametrize("name", ["patient_nbr", "MRN", "USUBJID", "user", "customer"])
def test_the_usual_names_of_a_subject_make_an_id(table, name):
    rows = pd.DataFrame({name: np.arange(60) // 2 * 7, "x": np.arange(60) / 7, "label": "a"})
    first = proposed(table(rows)).columns[0]
    assert (first.name, first.role, first.repeats) == (name, "ID", True)


def test_values_can_deny_the_name_of_an_id(table):
    rows = pd.DataFrame(
        {"serial": ["yes", "no"] * 5, "Index": np.arange(10) / 7, "user": [0, 1] * 5}
    )
    assert len(proposed(table(rows)).inputs) == 3


def test_whole_numbers_that_stand_for_subjects_are_asked_about_but_a_measurement_is_not(table):
    number = np.arange(120) // 3 * 7
    by_subject = np.random.default_rng(0).choice(["a", "b"], 40).repeat(3)
    with pytest.raises(DataError, match='--group "plot"'):
        proposed(table(pd.DataFrame({"plot": number, "label": by_subject})))
    assert proposed(table(pd.DataFrame({"age": number, "label": number > 100}))).inputs
