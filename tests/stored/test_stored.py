"""Work that earlier releases saved must open, and answer as it did."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lit_pretrain
from lit_pretrain.runs.checkpoint import FORMAT
from lit_pretrain.runs.files import read_json

ANSWERS = {
    "pretrained": ("images.npz", "pretrained.npy"),
    "fine-tuned": ("images.npz", "fine-tuned.csv"),
    "regression": ("table.csv", "regression.csv"),
    "study/best": ("table.csv", "study.csv"),
}
SINCE_FORMAT_3 = {
    "trees/best": ("table.csv", "trees.csv"),
    "backbone": ("images.npz", "backbone.csv"),
}
SINCE_FORMAT_4 = {
    "signals": ("signals.tsv", "signals.csv"),
    "dates/best": ("dated.csv", "dates.csv"),
}


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, command):
    shutil.copytree(Path(__file__).parent / f"format-{request.param}", ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("stored", "run"),
    [(version, run) for version in range(1, FORMAT + 1) for run in ANSWERS]
    + [(version, run) for version in range(3, FORMAT + 1) for run in SINCE_FORMAT_3]
    + [(version, run) for version in range(4, FORMAT + 1) for run in SINCE_FORMAT_4],
    indirect=["stored"],
)
def test_a_run_gives_the_same_predictions(stored, command, run):
    data, answers = (ANSWERS | SINCE_FORMAT_3 | SINCE_FORMAT_4)[run]
    assert command("predict", run, f"--data={data}", f"--to=now-{answers}").status == 0
    if answers.endswith(".npy"):
        np.testing.assert_allclose(np.load(f"now-{answers}"), np.load(answers), atol=1e-5)
    else:
        pd.testing.assert_frame_equal(
            pd.read_csv(f"now-{answers}"), pd.read_csv(answers), atol=1e-5
        )


def test_a_runs_config_scores_it_as_before_and_its_weights_train_on(stored, command):
    expected = read_json(Path("fine-tuned/metrics.json"))["test_error"]
    assert f"test_error: {expected:.7g} " in command("test", "--config=fine-tuned/config.yaml").out
    assert command("fit", "--config=fine-tuned/config.yaml").status == 0


def test_a_study_opens(stored):
    study = lit_pretrain.Study("study")
    means = study.results.groupby("method").test_error.mean()
    assert study.contrast("pretrained", "scratch").mean == pytest.approx(
        means["scratch"] - means["pretrained"],
        abs=0.005,  # Folds differ in size.
    )
    assert f"With {study.results.labels[0]} labels" in study.verdict and study.best.classes == [
        "ok",
        "worn",
    ]
