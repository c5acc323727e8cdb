"""Repeating the command of finished work, after our code has changed."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import yaml

from lit_pretrain import training
from lit_pretrain.datamodules import Files
from lit_pretrain.datamodules.files.splitter import Splitter
from lit_pretrain.errors import DataError
from lit_pretrain.runs import checkpoint, identity
from lit_pretrain.study import command as study_command
from lit_pretrain.study.design import flags
from lit_pretrain.study.execution import worker
from lit_pretrain.study.planning.graph import Graph

ANOTHER, UNCONFIRMED = "Another version of lit-pretrain made it", "data could not be confirmed"
PLAN = {"layer": {"class_path": "Dense", "init_args": {"size": 3}}}
STUDY = {
    "data": "own_data.Toy", "labels": [9], "folds": 1, "workers": 1,
    "networks": {"net": {"layers": {"h1": PLAN}}},
    "recipes": {"plain": {"model": {"class_path": "FineTuner"}, "steps": 2}},
    "methods": {"pretrained": {"stages": [{"pretrain": "unlabelled"}, {"finetune": "plain"}]}},
}  # fmt: skip


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit_identity(run, **parts):
    path = Path(run, "run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | parts))


def as_before_a_setting(run, line):
    """As a version without that setting would have saved it."""
    path = Path(run, "config.yaml")
    lines = path.read_text().splitlines()
    kept = [text for text in lines if text.strip() != line]
    assert len(kept) < len(lines)
    path.write_text("\n".join(kept))
    edit_identity(run, config=identity.config_hash(yaml.safe_load(path.read_text())))


@pytest.fixture
def upgrade(monkeypatch):
    """From then on our code is another, and training fails the test."""

    def install():
        monkeypatch.setattr(identity, "our_code", lambda: "newer")
        for module, name in ((worker, "run"), (training, "train")):
            monkeypatch.setattr(module, name, lambda *_: pytest.fail("It trained"))

    return install


@pytest.fixture
def format_1(command, upgrade):
    shutil.copytree(Path(__file__).parent / "format-1", ".", dirs_exist_ok=True)
    upgrade()


@pytest.mark.parametrize("data", ["as it is", "hashed otherwise", "refused"])
def test_a_study_of_format_1_gives_its_verdict_and_report(format_1, command, monkeypatch, data):
    if data != "as it is":
        outcome = DataError("Name a flag.") if data == "refused" else lambda: "other"
        monkeypatch.setattr(Graph, "data_hash", Mock(side_effect=outcome))
    Path("study/report.html").unlink()
    before = contents("study")
    again = command("compare", "--config=study/config.yaml", "--out=study")
    assert again.status == 0, again.err
    assert Path("study/summary.txt").read_text(encoding="utf-8") in again.out
    assert ANOTHER in again.out and "delete" not in again.out
    assert data == "as it is" or UNCONFIRMED in again.out
    after = contents("study")
    assert b"52.50" in after.pop(Path("study/report.html")) and after == before
    other = command("compare", "--config=study/config.yaml", "--out=study", "--folds=3")
    assert "different config" in other.err and "delete" not in other.err


@pytest.mark.parametrize("run", ["pretrained", "fine-tuned", "regression"])
def test_a_run_of_format_1_gives_its_scores(format_1, command, run):
    before = contents(run)
    again = command("fit", f"--config={run}/config.yaml", f"--out={run}")
    assert again.status == 0, again.err
    assert ANOTHER in again.out and contents(run) == before
    for name, value in json.loads(Path(run, "metrics.json").read_text()).items():
        assert f"{name}: {value:.7g}" in again.out


def test_a_report_is_rebuilt_in_full_from_the_stages(command, upgrade):
    assert command("compare", STUDY, "--out=study").status == 0
    report = (page := Path("study/report.html")).read_bytes()
    for is_upgraded in (False, True):
        page.unlink()
        again = command("compare", STUDY, "--out=study")
        assert (ANOTHER in again.out, UNCONFIRMED in again.out) == (is_upgraded, False)
        assert "from the stored stages" in again.out and page.read_bytes() == report
        upgrade()
    shutil.rmtree("study/stages")
    page.unlink()
    assert "It has no pictures" in command("compare", STUDY, "--out=study").out


def test_a_new_setting_with_a_default_is_no_other_config(command, finetune_config, upgrade):
    assert command("fit", finetune_config, "--out=run").status == 0
    as_before_a_setting("run", "label_smoothing: 0.0")
    upgrade()
    assert ANOTHER in command("fit", finetune_config, "--out=run").out
    other = command("fit", finetune_config, "--out=run", "--model.label_smoothing=0.1")
    assert "different config" in other.err


def test_other_data_is_refused_by_the_same_code(command, finetune_config):
    assert command("fit", finetune_config, "--out=run").status == 0
    edit_identity("run", data="other")
    assert "different data" in command("fit", finetune_config, "--out=run").err


def test_a_users_edit_is_still_refused(command, finetune_config, upgrade):
    def fit(body):
        Path("edited.py").write_text(f"import own_data\nclass Data(own_data.Toy): {body}\n")
        import_module("edited")
        try:
            return command("fit", finetune_config | {"data": "edited.Data"}, "--out=run")
        finally:
            del sys.modules["edited"]

    assert fit("x = 1").status == 0
    assert "different user code" in fit("x = 10").err
    upgrade()
    assert ANOTHER in fit("x = 1  # A comment.").out
    assert "different user code" in fit("x = 100").err


def test_a_proposed_study_outlasts_another_proposal(command, upgrade, monkeypatch):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"])
    table.assign(label=["x", "y"] * 20).to_csv("t.csv", index=False)
    monkeypatch.setattr(study_command, "write_report", lambda *_: None)
    arguments = "compare", "--data=t.csv", "--methods=[logistic-regression]", "--out=study"
    assert command(*arguments, "--folds=2", "--workers=1").status == 0
    upgrade()
    monkeypatch.setattr(flags, "propose", Mock(side_effect=DataError("Name a flag.")))
    assert ANOTHER in command(*arguments, "--folds=2").out
    assert "different config" in command(*arguments).err


def test_a_trial_retrains_no_stage(command, upgrade):
    assert command("trial", STUDY, "--out=run").status == 0
    upgrade()
    assert ANOTHER in command("trial", STUDY, "--out=run").out
    other = command("trial", STUDY, "--out=run", "--networks.net.layers.h1.lr=0.5")
    assert "different config" in other.err


def test_reuse_says_how_much_and_why_not(command, monkeypatch):
    monkeypatch.setattr(study_command, "write_report", lambda *_: None)
    assert command("compare", STUDY, "--out=study").status == 0

    def reusing(*more):
        return command("compare", STUDY, "--reuse=[study]", *more).out

    assert "Reused 2 of this study's 4 stages from study." in reusing("--folds=2")
    assert "the same settings, data and seed" in reusing("--seed_everything=1")
    edit_identity("study", code="older")
    monkeypatch.setattr(identity, "our_code", lambda: "newer")
    assert "Reused 0 of this study's 2 stages from study: another version" in reusing()


@pytest.fixture
def series_of_format_4(command, monkeypatch):
    """Runs a command on a series, as it ran before folds left gaps in time."""
    days = pd.date_range("2024-01-01", periods=100)
    table = pd.DataFrame({"date": days, "x": np.sin(range(100)), "label": np.arange(100) // 20 % 2})
    table.to_csv("series.csv", index=False)

    def run(*arguments):
        with monkeypatch.context() as earlier:
            earlier.setattr(checkpoint, "FORMAT", 4)
            earlier.setattr(Splitter, "_beyond_reach", lambda _, pool, held: pool)
            assert command(*arguments, "--data=series.csv", "--out=run").status == 0
        edit_identity("run", format=4)

    return run


def test_a_series_of_format_4_is_scored_without_gaps(series_of_format_4, command):
    model = "{class_path: LinearProbe, init_args: {layers: {}}}"
    series_of_format_4("fit", f"--model={model}", "--trainer.max_steps=1")
    again = command("test", "--config=run/config.yaml")
    assert again.status == 0 and "Beware" not in again.out


def test_a_source_is_split_as_in_its_format_too(series_of_format_4, toy):
    then, now = toy(source=Files("series.csv")), toy(source=Files("series.csv"))
    then.split_as_format(4)
    assert len(then.split("source")) > len(now.split("source"))


def test_a_study_of_such_a_series_gets_its_full_report_back(series_of_format_4, command, upgrade):
    series_of_format_4("compare", "--methods=[logistic-regression]", "--folds=2", "--workers=1")
    upgrade()
    Path("run/report.html").unlink()
    again = command("compare", "--config=run/config.yaml", "--out=run")
    assert "from the stored stages" in again.out and UNCONFIRMED not in again.out
