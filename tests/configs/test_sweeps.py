"""Each sweep file is validated and drawn from by W&B's own code, and its trials run offline."""

import csv
import json
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from lit_pretrain import configs, training
from lit_pretrain.callbacks import Reinitialisation
from lit_pretrain.datamodules import Dataset, Sample
from lit_pretrain.runs.files import read_json

sweeps = pytest.importorskip("sweeps", reason="pip install --no-deps sweeps")

SWEEPS = {n: yaml.safe_load(p.read_bytes()) for n, p in configs.shipped().items() if "sweeps/" in n}
SHORTER = {
    "sample/compare": [
        *(f"--recipes.{name}.steps=2" for name in ("strong", "self-training")),
        *(f"--networks.cdbn.layers.conv{n}.epochs=1" for n in (1, 2, 3)),
    ],
    "sample/transfer": [
        "--recipes.strong.steps=2",
        *(f"--networks.relu.layers.h{n}.min_steps=0" for n in (1, 2, 3)),
    ],
}


def reached(pretrainer, tuner):
    """Each swept setting, read from the objects that trained."""
    [optimizer] = tuner.trainer.optimizers
    resets = [c.layers for c in tuner.trainer.callbacks if isinstance(c, Reinitialisation)]
    return {
        "optimizer.lr": lambda: optimizer.param_groups[0]["initial_lr"],
        "optimizer.weight_decay": lambda: optimizer.param_groups[0]["weight_decay"],
        "model.dropout": lambda: tuner.dropout,
        "augmentation.rotation": lambda: tuner.transforms[0].rotation,
        "strong.batch_size": lambda: tuner.trainer.train_dataloader.batch_size,
        "conv1.lr": lambda: pretrainer.trainer.optimizers[0].param_groups[0]["initial_lr"],
        "rule.noise": lambda: pretrainer.rule_of["conv1"].deviation,
        "layer.filters": lambda: len(pretrainer.network.layers["conv1"].weight),
        "rule.steps": lambda: pretrainer.rule_of["conv2"].steps,
        "init.scale": lambda: pretrainer.plans["conv2"].init.scale,
        "model.threshold": lambda: tuner.threshold,
        "model.propagated": lambda: tuner.propagated,
        "strong.warp": lambda: tuner.strong[0].warp,
        "1.reinitialise": lambda: reduce(list.__add__, resets, []),
    }


@pytest.fixture(autouse=True)
def few_digits(monkeypatch):
    data = Sample().dataset
    few = Dataset(data.classes, data.pool[:1000], data.val[:50], data.test[:50], data.pool[:64])
    monkeypatch.setattr(Sample, "load", lambda _: few)


@pytest.mark.parametrize("name", SWEEPS)
def test_drawn_values_reach_the_model_and_no_trial_sees_the_test_set(command, monkeypatch, name):
    sweep, stages, train, evaluated = SWEEPS[name], [], training.train, []
    assert not sweeps.schema_violations_from_proposed_config(sweep)
    assert sweep["metric"] == {"name": "val_error", "goal": "minimize"}
    monkeypatch.setattr(
        training, "train", lambda stage, *rest: stages.append(stage) or train(stage, *rest)
    )
    evaluate = training.evaluate
    monkeypatch.setattr(training, "evaluate", lambda *a: evaluated.append(a[2]) or evaluate(*a))
    drawn = []
    for number in range(2):
        np.random.seed(number)
        drawn.append(sweeps.next_run(sweeps.SweepConfig(sweep), drawn))
        sent = json.loads(
            json.dumps(drawn[-1].config, default=np.generic.item)
        )  # As a server does.
        macros = {
            "${env}": ["/usr/bin/env"],
            "${interpreter}": [sys.executable],
            "${program}": [sweep["program"]],
            "${args}": create_sweep_command_args({"args": sent})["args"],
        }
        line = [word for part in sweep["command"] for word in macros.get(part, [part])]
        assert line[2:4] == ["-m", "lit_pretrain"]
        monkeypatch.setenv("WANDB_RUN_ID", f"trial{number}")
        run = command(*line[4:], *SHORTER[line[5].removeprefix("--config=")])
        assert run.status == 0, run.err
        found = reached(next((s for s in stages[::-1] if not s.supervised), None), stages[-1])
        for parameter, value in drawn[-1].config.items():
            assert found[".".join(parameter.split(".")[-2:])]() == value["value"], parameter

    pretrainings = {"sweeps/pretrain": 2, "sweeps/self-training": 0}.get(name, 1)
    assert sum(not stage.supervised for stage in stages) == pretrainings
    trials = sorted(Path("runs").glob("*-trial-*"))
    assert len(trials) == 2 and set(evaluated) == {"val"}
    for number, folder in enumerate(trials):
        assert set(read_json(folder / "metrics.json")) == {
            f"val_{name}" for name in ("error", "loss", "f1", "auroc", "calibration_error")
        }
        logged = next(csv.reader((folder / "logs/version_0/metrics.csv").read_text().splitlines()))
        assert "val_error" in logged and not any("test" in column for column in logged)
        assert list(folder.glob(f"wandb/offline-run-*-trial{number}/*.wandb"))


def test_a_trial_is_one_model(command):
    assert "A trial is one model" in command("trial", "--methods=[linear]").err
