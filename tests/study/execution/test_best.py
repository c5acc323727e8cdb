import json
from pathlib import Path

import pandas as pd
import pytest
import torch

import lit_pretrain
from lit_pretrain.study.execution.best import fit_config


def test_best_loads_and_fit_repeats_it(tiny, toy, compare, command):
    assert compare(tiny(only_methods=["pretrained"])).status == 0
    largest = pd.read_csv("study/results.csv").query("labels == 30")
    row = largest.loc[largest.val_error.idxmin()]
    best, test = lit_pretrain.load("study/best"), toy().split("test")
    assert best.classes == ["a", "b", "c"]
    error = (best(test.inputs()).argmax(1) != test.labels).double().mean()
    assert float(error) == pytest.approx(row.test_error)

    assert command("fit", "--config", "study/best/config.yaml", "--out", "again").status == 0
    again = lit_pretrain.load("again")
    best.forget_calibration()
    torch.testing.assert_close(again.state_dict(), best.state_dict(), rtol=0, atol=1e-9)
    for run in ("study/best", "again"):
        metrics = json.loads(Path(run, "metrics.json").read_text())
        assert metrics["val_error"] == pytest.approx(row.val_error, abs=1e-6)
        assert metrics["test_error"] == pytest.approx(row.test_error, abs=1e-6)


@pytest.mark.parametrize("method", ["llr", "pretrained"])
def test_fit_repeats_a_later_increment(white_study, command, method):
    graph = white_study.graph
    stage = [cell for cell in graph.cells if cell.method == method][-1].candidates[30]
    start = white_study.store.path(stage.parent.key, stage.parent_weights)
    run = command("fit", fit_config(stage, graph.config["data"], start), "--out", "again")
    assert run.status == 0, run.err
    found = lit_pretrain.load("again").state_dict(prefix="network.")
    expected = white_study.weights[f"{stage.key}.best.ckpt"]
    torch.testing.assert_close(dict(found), expected, rtol=0, atol=1e-9)


def test_data_without_settings_of_its_own_has_a_config_too(tiny_study):
    config = fit_config(tiny_study.findings.best_result().stage, {"class_path": "own.Data"}, None)
    assert config["data"]["init_args"]["labels"] == 30
