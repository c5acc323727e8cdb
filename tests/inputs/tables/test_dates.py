import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Options, open_reader
from lit_pretrain.inputs.tables.dates import dates_in
from lit_pretrain.layers import TableEncoding

EPOCH = pd.Timestamp("1970-01-01")
DAYS = {
    "ISO": lambda day: f"{day:%Y-%m-%d}",
    "slashes": lambda day: f"{day:%Y/%m/%d}",
    "packed": lambda day: f"{day:%Y%m%d}",
    "serial": lambda day: str((day - pd.Timestamp("1899-12-30")).days),
    "German": lambda day: f"{day:%d.%m.%Y}",
    "Finnish": lambda day: f"{day.day}.{day.month}.{day.year}",
    "Czech": lambda day: f"{day.day}. {day.month}. {day.year}",
    "British": lambda day: f"{day:%d/%m/%Y}",
    "Dutch": lambda day: f"{day:%d-%m-%Y}",
    "American": lambda day: f"{day.month}/{day.day}/{day:%y}",
    "Excel": lambda day: f"{day:%d-%b-%y}",
    "SAS": lambda day: f"{day:%d%b%Y}".upper(),
    "short": lambda day: f"{day:%b} {day.day}, {day.year}",
    "long": lambda day: f"{day:%A, %d %B %Y}",
    "ordinal": lambda day: (
        f"{day:%B} {day.day}{({1: 'st', 2: 'nd', 3: 'rd'}).get(day.day % 20, 'th')} {day.year}"
    ),
}
TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p"]


def read(path, cells, trained=None, **options):
    """The raw values of the dates, the format and the notes."""
    pd.DataFrame({"date": cells, "x": np.sin(np.arange(len(cells)))}).to_csv(path, index=False)
    reader = open_reader(path, Options(purpose="answers" if trained else "data", **options))
    wanted = trained or reader.propose(np.arange(0), np.arange(len(reader)))
    return torch.cat(list(reader.read(wanted)))[:, 0], wanted, " ".join(reader.notes)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    spelling=st.sampled_from(list(DAYS)),
    time=st.sampled_from(TIMES),
    offsets=st.lists(
        st.integers(0, 30 * 365 * 24), min_size=12, max_size=12, unique_by=lambda h: h // 24
    ),
)
def test_every_ordinary_spelling_gives_the_same_days(tmp_path_factory, spelling, time, offsets):
    time = "" if spelling in ("packed", "serial") else time
    moments = pd.Timestamp("1995-01-25") + pd.to_timedelta([0, *offsets], "h")
    moments = moments if time else moments.normalize()
    words = [DAYS[spelling](own) + own.strftime(time) for own in moments]
    days, wanted, _ = read(tmp_path_factory.getbasetemp() / "dates.csv", words)
    expected = torch.tensor(((moments - EPOCH) / pd.Timedelta(days=1)).to_numpy()).float()
    assert wanted.inputs[0].role == "date" and days.equal(expected)


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("Jan-21", "2021-01-01"),
        ("5/23/55", "1955-05-23"),
        ("19-Jul-70", "1970-07-19"),
        ("2024-01-31 10:00 GMT+2", "2024-01-31 08:00"),
        ("Jan 5", None),
        ("today", None),
    ],
)
def test_what_a_parser_would_misread(cell, moment):
    [days] = dates_in(pa.chunked_array([[cell]]), is_known=True).by_order.values()
    np.testing.assert_allclose(
        days, (pd.Timestamp(moment) - EPOCH) / pd.Timedelta(days=1), atol=1e-9
    )


def test_what_only_looks_like_dates_and_what_hardly_does(tmp_path):
    path, days = tmp_path / "t.csv", pd.date_range("2024-01-01", periods=40)
    assert dates_in(pa.chunked_array([[31_000, 42_000]]), "sales_to_date") is None
    assert read(path, ["unknown", *days.astype(str)])[1].inputs[0].role == "date"
    with pytest.raises(DataError, match="may start or end with the year"):
        read(path, days.strftime("%y-%m-%d"))
    words = days[1:12].strftime("%m.%d.%Y")
    assert read(path, words, dates="month-first")[0].diff().eq(1).all()
    assert read(path, words)[0].diff().gt(27).all()


def test_a_zone_and_a_frames_own_type_give_the_same_moments(tmp_path):
    moments = pd.date_range("2024-03-01 06:30", periods=40, freq="31h", tz="UTC")
    days = read(tmp_path / "t.csv", [f"{own:%Y-%m-%dT%H:%M:%SZ}" for own in moments])[0]
    local = moments.tz_convert("Europe/Helsinki")
    assert read(tmp_path / "t.csv", [own.isoformat() for own in local])[0].equal(days)
    pd.DataFrame({"date": local}).to_parquet(tmp_path / "t.parquet")
    assert Files(tmp_path / "t.parquet").dataset.unlabelled.inputs()[:, 0].equal(days)


def test_day_and_month_are_settled_by_the_cells_the_order_the_flag_or_training(tmp_path):
    path, moments = (
        tmp_path / "t.csv",
        [pd.Timestamp(2024, m, d) for m in (1, 2) for d in range(3, 12)],
    )
    words, true = [f"{own:%d/%m/%Y}" for own in moments], [(own - EPOCH).days for own in moments]
    days, wanted, notes = read(path, words)
    assert days.tolist() == true and "03/01/2024 is day-first" in notes
    with pytest.raises(DataError, match=r"dates such as 04/01/2024.*--dates day-first"):
        read(path, words := [words[1], words[0], *words[2:]])
    assert sorted(read(path, words, dates="day-first")[0].tolist()) == true
    days, _, notes = read(path, ["05/01/2024", "n/a", "soon"], wanted)
    assert days[0] == true[2] and days[1:].isnan().all()
    assert "read day-first, as in training" in notes and "1 cell that" in notes
    assert read(path, ["01/05/2024", "01/25/2024"], wanted)[0][0] == true[2]


def test_a_date_gives_its_cycles_and_a_trend_that_ends_where_training_did(tmp_path):
    days, wanted, _ = read(tmp_path / "t.csv", pd.date_range("2024-01-01", periods=60).astype(str))
    assert wanted.inputs[0].cycles == [7]
    (step := TableEncoding.of(wanted)).build(wanted.shape)
    step.fit([torch.stack([days, days], 1)])
    last, weeks_later, gap = step(torch.tensor([[days[-1], 0], [days[-1] + 70, 0], [np.nan, 0]]))
    torch.testing.assert_close(weeks_later, last, atol=0.01, rtol=0)
    assert last[0] > 1.6 and last[2:].norm() > 0.99 and gap[[0, 2, 3]].eq(0).all()


def test_a_row_that_was_entered_on_two_days_is_a_copy(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5))).add_prefix("x")
    dates = pd.date_range("2024-01-01", periods=31, freq="17D")[
        np.random.default_rng(0).permutation(31)
    ]
    rows = pd.concat([rows, rows[:1]]).assign(date=dates, label=[*"ab" * 15, "a"])
    rows.to_csv(tmp_path / "t.csv", index=False)
    assert Files(tmp_path / "t.csv").survey.ties.units[-1] == 0
