"""Signals, bands and dates, from a study to its exports."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tifffile
import torch

import lit_pretrain
from lit_pretrain.noise import Noise
from lit_pretrain.runs.prediction import read_inputs
from lit_pretrain.study import command as study_command
from lit_pretrain.study.design import own_methods, own_networks
from lit_pretrain.transforms import Warping


@pytest.fixture(autouse=True)
def short(monkeypatch, command):
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 60)
    monkeypatch.setitem(own_networks.PRETRAINING_UPDATES, "convolutional", 5)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(study_command, "write_report", lambda _, __, path: path.touch())


def waves(count, seed):
    """Only the frequency tells the class, so no step does on its own."""
    random = np.random.default_rng(seed)
    kinds = random.permutation(count) % 2
    phases = (0.4 + 0.3 * kinds)[:, None] * np.arange(48) + random.uniform(0, 7, (count, 1))
    return np.sin(phases) + 0.2 * random.normal(size=(count, 48)), kinds


def assert_exports_match(command, data):
    assert command("predict", "study/best", f"--data={data}", "--to=a.csv").status == 0
    assert command("export", "study/best", "--to=m.onnx").status == 0
    inputs = torch.cat(list(read_inputs(lit_pretrain.load("study/best"), Path(data))))
    [logits] = onnxruntime.InferenceSession("m.onnx").run(None, {"input": inputs.numpy()})
    answers = pd.read_csv("a.csv")
    np.testing.assert_allclose(
        torch.tensor(logits).softmax(1), answers.filter(like="probability_"), atol=0.02
    )
    return answers


def test_a_pair_of_files_without_a_header_gets_convolutions_and_plots(command):
    for name, (values, kinds) in {"TRAIN": waves(40, 0), "TEST": waves(60, 1)}.items():
        np.savetxt(f"W_{name}.tsv", np.column_stack([kinds + 1, values]), "%.5g", "\t")
    values, kinds = waves(60, 2)
    np.savetxt("new.tsv", values, "%.5g", "\t")
    flags = "--data=W_TRAIN.tsv", "--test=W_TEST.tsv", "--no-header", "--label=1", "--folds=2"
    methods = "--methods=[strong-pretrained, logistic-regression]"
    run = command("compare", *flags, methods, "--workers=1", "--out=study")
    assert "column 2 to column 49 are taken for a signal" in " ".join(run.out.split())
    errors = pd.read_csv("study/results.csv").groupby("method").test_error.mean()
    assert errors["strong-pretrained"] < 0.1 < 0.3 < errors["logistic-regression"]
    page = Path("study/report.html").read_text(encoding="utf-8")
    assert "Some of the signals" in page and "Filters of strong-pretrained" in page
    assert (assert_exports_match(command, "new.tsv").prediction == kinds + 1).mean() > 0.9
    assert command("suggest", "study", "--data=new.tsv", "--count=4", "--to=next.csv").status == 0
    assert Path("next.html").read_text(encoding="utf-8").count("<img") == 4


def test_random_convolutions_find_a_faint_channel_and_are_handed_back(command, no_report):
    def sensors(count, seed):
        values, kinds = waves(count, seed)
        loud = 1000 * np.random.default_rng(seed).normal(size=values.shape)
        return np.stack([loud, 5 + values / 100], 2), kinds

    (known, kinds), (new, truth) = sensors(60, 0), sensors(50, 1)
    np.save("new.npy", new)
    study = lit_pretrain.compare(known, kinds, effort="quick", folds=2, workers=1, out="study")
    assert "which is random-convolutions" in study.verdict
    assert (assert_exports_match(command, "new.npy").prediction == truth).mean() > 0.9
    assert set(truth[lit_pretrain.suggest(new, 6).index]) == {0, 1}


def test_every_method_runs_on_signals(no_report, monkeypatch):
    for name in ("CONTRASTIVE_UPDATES", "HEBBIAN_UPDATES"):
        monkeypatch.setattr(own_networks, name, 2)
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 2)
    monkeypatch.setattr(own_methods, "FEWEST_EPOCHS", 1)
    monkeypatch.setattr("lit_pretrain.rivals.shipped.TREES", 5)
    (values, kinds), pool = waves(24, 0), waves(30, 1)[0]
    settings = {"effort": "thorough", "folds": 2, "workers": 1, "out": "study"}
    results = lit_pretrain.compare(values, kinds, unlabeled=pool, **settings).results
    assert {"contrastive", "probe", "random-convolutions"} < set(results.method)
    assert results.failure.isna().all()


def test_warping_moves_a_signal_without_changing_its_values():
    ramp = torch.arange(100.0).expand(50, 2, 1, 100)
    moved = Warping(shift=0.2, gain=0)(ramp, Noise(0))
    shifts = moved[:, 0, 0, 50] - 50
    assert moved.diff().abs().eq(1).all() and moved[:, 0].equal(moved[:, 1])
    assert -20 <= shifts.min() < -10 and 10 < shifts.max() <= 20


def test_a_faint_band_among_thirteen_reaches_a_backbone(command, tiny_weights, no_report):
    random = np.random.default_rng(0)
    for number in range(40):
        bands = random.uniform(0, 9000, 13) + random.uniform(0, 500, (16, 16, 13))
        bands[..., 10] = 20 + 10 * (number % 2) + random.uniform(0, 3, (16, 16))
        Path(folder := f"tiles/{'ab'[number % 2]}").mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            f"{folder}/{number}.tif",
            bands.astype("uint16"),
            photometric="minisblack",
            planarconfig="contig",
        )
    backbone = "--backbone=test_resnet", f"--backbone-weights={tiny_weights('test_resnet')}"
    methods = (
        "--methods=[backbone-probe]",
        "--crop=1",
        "--flips=no",
        "--turns=no",
    )
    run = command(
        "compare", "--data=tiles", *backbone, *methods, "--folds=2", "--workers=1", "--out=study"
    )
    assert "with 13 channels" in run.out
    best = lit_pretrain.load("study/best")
    seen = best.preprocess(torch.cat(list(read_inputs(best, Path("tiles")))))
    torch.testing.assert_close(seen.std((0, 2, 3)), torch.ones(13), atol=0.01, rtol=0)
    assert len(assert_exports_match(command, "tiles")) == 40


def test_a_weekday_is_learned_from_dates_and_holds_in_the_future(command, no_report):
    def days(start):
        dates = pd.date_range(start, periods=140)
        noise = np.random.default_rng(0).normal(size=140)
        return pd.DataFrame(
            {"day": dates.strftime("%d.%m.%Y"), "x": noise, "label": dates.day_of_week > 4}
        )

    days("2023-01-01").to_csv("known.csv", index=False)
    (new := days("2025-06-01")).to_csv("new.csv", index=False)
    flags = "--methods=[logistic-regression]", "--workers=1", "--copies=none", "--out=study"
    said = " ".join(command("compare", "--data=known.csv", *flags).out.split())
    assert "Dates: day" in said and "blocks of time, by day" in said
    answers = assert_exports_match(command, "new.csv")
    assert answers.prediction.equals(new.label) and answers.unfamiliar.mean() < 0.1
