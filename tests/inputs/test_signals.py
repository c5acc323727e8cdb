"""Which arrays and tables are taken for signals."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_pretrain.datamodules import Files, Sample
from lit_pretrain.errors import DataError
from lit_pretrain.layers.input_format import Signal

RANDOM = np.random.default_rng(0)
WALKS = RANDOM.normal(size=(40, 3, 50)).cumsum(2).round(3) + RANDOM.normal(size=(40, 3, 1)).round(3)
LABELS = np.arange(40) % 2
NAMES = {
    "steps": lambda channel, step: f"{channel}_t{step}",
    "wavelengths": lambda channel, step: f"{channel} {400 + step / 2} nm",
    "around zero": lambda channel, step: f"{channel}{step - 20}",
    "numbered twice": lambda channel, step: f"t{step}_ch{'xyz'.index(channel)}",
    "padded": lambda channel, step: f"{step:03}{channel}",
}


def read(path, **options):
    data = Files(path, **options)
    signal = data.input_format.signal
    return signal and signal.of(data.dataset.pool.inputs()), data


def table(tmp_path, values, names, **more):
    rows = pd.DataFrame(values, columns=names).assign(label=LABELS[: len(values)], **more)
    rows.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    channels=st.integers(1, 3),
    form=st.sampled_from([*NAMES, "first", "last"]),
    order=st.sampled_from(["by channel", "by step", "by name"]),
)
def test_every_form_gives_the_same_signals(tmp_path_factory, channels, form, order):
    folder, walks = tmp_path_factory.mktemp("signal"), WALKS[:, :channels]
    if form in NAMES:
        names = np.array([[NAMES[form](c, s) for s in range(50)] for c in "xyz"[:channels]])
        rows = pd.DataFrame(walks.reshape(40, -1), columns=names.flatten())
        ordered = {"by channel": names.flat, "by step": names.T.flat, "by name": sorted(names.flat)}
        path = table(folder, rows[list(ordered[order])], None, part_id=range(40))
    else:
        np.savez(path := folder / "a.npz", x=walks if form == "first" else walks.mT, y=LABELS)
    assert read(path)[0].equal(torch.tensor(walks).float())


@pytest.mark.parametrize(
    "saved", [{"decimal": ","}, {"float_format": "%.7e"}, {"lineterminator": "\t\r\n"}]
)
def test_a_table_without_a_header_may_be_saved_in_any_way(tmp_path, saved):
    rows = pd.DataFrame(np.column_stack([LABELS, WALKS[:, 0]]))
    text = rows.to_csv(sep="\t", header=False, index=False, **saved)
    title = "Run 7" + "\t" * text.partition("\n")[0].count("\t") + "\n"
    (path := tmp_path / "a.tsv").write_text(title + text, newline="")
    signals, data = read(path, header=False, label="1")
    assert signals.equal(torch.tensor(WALKS[:, :1]).float()) and data.classes == ["0", "1"]


def test_a_table_without_a_header_goes_by_number(tmp_path):
    rows = pd.DataFrame(np.column_stack([2 * LABELS - 1, WALKS[:, 0]])).astype({0: int})
    rows.to_csv(path := tmp_path / "a_TRAIN.tsv", sep="\t", header=False, index=False)
    with pytest.raises(DataError, match="--no-header"):
        read(path, label="1")
    signals, data = read(path, header=False, label="1")
    assert signals.equal(torch.tensor(WALKS[:, :1]).float()) and data.classes == ["1", "-1"]
    rows.iloc[:, 2:].to_csv(short := tmp_path / "b.tsv", sep="\t", header=False, index=False)
    with pytest.raises(DataError, match="has 49 columns, but the training data had 51"):
        read(path, header=False, label="1", unlabeled=short)


def test_signals_of_unequal_lengths_end_in_gaps(tmp_path):
    walks = np.where(np.arange(50) < RANDOM.integers(26, 48, (40, 1)), WALKS[:, 0], np.nan)
    assert read(table(tmp_path, walks, range(50)))[1].input_format.signal == Signal(1, 47)


def test_numbered_names_alone_make_no_signal_and_a_flag_decides_either_way(tmp_path):
    rates = np.exp(2 + 0.5 * RANDOM.normal(size=(40, 3)) @ RANDOM.normal(size=(3, 200)))
    genes = table(tmp_path, RANDOM.poisson(rates), [f"gene{number}" for number in range(200)])
    assert read(genes)[0] is None and read(genes, signal=True)[0].shape == (40, 1, 200)
    assert read(table(tmp_path, WALKS[:, 0], range(50)), signal=False)[0] is None
    np.savez(path := tmp_path / "a.npz", x=RANDOM.normal(size=(40, 200)), y=LABELS)
    assert read(path)[0] is None and read(path, signal=True)[0] is not None


def test_other_columns_arent_dropped_without_a_word(tmp_path):
    path = table(tmp_path, WALKS[:, 0], range(50), heat=RANDOM.normal(size=40))
    signals, data = read(path)
    assert signals is None and any("0 to 49 look like a signal" in note for note in data.notes)
    assert read(path, signal=True)[0].shape == read(path, ignore=["heat"])[0].shape == (40, 1, 50)


def test_a_long_picture_stays_one(tmp_path):
    smooth = RANDOM.normal(size=(40, 32, 100)).cumsum(1).cumsum(2)
    for pictures in (smooth, RANDOM.integers(256, size=(40, 10, 40), dtype="u1")):
        np.savez(path := tmp_path / f"{pictures.dtype}.npz", x=pictures, y=LABELS)
        assert read(path)[0] is None
    np.savez(path, x=np.zeros((40, 3, 9, 9)), y=LABELS)
    with pytest.raises(DataError, match="A signal is 4 or more steps"):
        read(path, signal=True)


def test_flattened_digits_are_no_signal_and_whole_counts_are_one(tmp_path):
    digits = Sample().split("test")[:300]
    np.savez(path := tmp_path / "a.npz", x=digits.inputs().flatten(1), y=digits.labels)
    assert read(path)[0] is None
    counts = (1000 * (WALKS[:, 0] + 30 + 40 * LABELS[:, None])).astype(int)
    assert read(table(tmp_path, counts, [f"{400 + n} nm" for n in range(50)]))[0] is not None
