"""A user's own `main.py`, on Lightning's own command line."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

import lit_pretrain
from lit_pretrain import configs
from lit_pretrain.datamodules import Sample

MAIN = Path(__file__).parents[2] / "examples" / "main.py"


@pytest.fixture
def main(command, monkeypatch):
    def run(subcommand, config, *flags):
        words = [subcommand, f"--config={config}", "--trainer.accelerator=cpu", *flags]
        monkeypatch.setattr(sys, "argv", ["main.py", *words])
        runpy.run_path(str(MAIN), run_name="__main__")

    return run


def test_it_pretrains_fine_tunes_and_tests_with_checkpoints_that_load_opens(main, command, same):
    short = "--model.layers.h1.epochs=1", "--model.layers.h2.epochs=1", "--seed_everything=0"
    main("fit", configs.find("sample/pretrain"), *short)
    first = Path("lightning_logs/version_0/checkpoints")
    assert command("fit", "--config=sample/pretrain", *short, "--out=ours").status == 0
    assert same(lit_pretrain.load(first), lit_pretrain.load("ours"))

    tuning = f"--model.pretrained={first}", "--trainer.max_epochs=10", "--seed_everything=0"
    main("fit", configs.find("sample/finetune"), *tuning)
    second = Path("lightning_logs/version_1/checkpoints")
    assert command("fit", "--config=sample/finetune", *tuning, "--out=tuned").status == 0
    assert same(lit_pretrain.load(second), lit_pretrain.load("tuned"))

    [own] = second.glob("epoch*.ckpt")
    val = Sample().split("val")
    with torch.no_grad():
        assert (lit_pretrain.load(own)(val.inputs()).argmax(1) == val.labels).float().mean() > 0.5
    main("test", second.parent / "config.yaml", f"--ckpt_path={own}")
