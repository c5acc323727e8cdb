import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lit_pretrain import configs, runs

CONVOLUTION = "{class_path: Convolutional, init_args: {filters: 2, kernel: 9}}"
RELU = "{class_path: Dense, init_args: {size: 4, visible: Gaussian, hidden: NoisyReLU}}"


@pytest.fixture
def refusal(command):
    """The last line of a `fit` that must fail and leave no model. A traceback fails the test."""

    def run(*arguments):
        result = command("fit", *arguments, "--out=run", "--trainer.enable_progress_bar=false")
        assert result.status == 1
        assert not Path("run/model.ckpt").exists()
        return result.err.splitlines()[-1]

    return run


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model.layers.h1.epoks=3"], "epoks"),
        (["--config=absent.yaml"], "absent.yaml is neither"),
        ([f"--model.layers.h1.layer={CONVOLUTION}"], "Layer h1: "),
        (["--data.gain=255"], "Layer h1's input spans"),
        (["--model.layers.h1.lr=1e9"], "Layer h1 diverged in epoch 1"),
        (["--trainer.max_epochs=2"], "leave h2 untrained"),
        (["--trainer.max_steps=6"], "left h2 untrained"),
        (["--trainer.limit_train_batches=0"], "left h1, h2 untrained"),
        (["--trainer.accelerator=abacus"], "abacus"),
        (["--seed_everything=-1"], "-1"),
    ],
)
def test_bad_pretraining_names_its_cause(refusal, pretrain_config, flags, cause):
    assert cause in refusal(pretrain_config, *flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--data.labels=61"], "61 labels were asked for"),
        (["--model.pretrained=absent"], "absent doesn't exist"),
        (["--model.optimizer.lr=1e9"], "diverged"),
        ([f"--model.layers.h2={RELU}", "--model.init.scale=0"], "Layer h2 is dead"),
    ],
)
def test_bad_fine_tuning_names_its_cause(refusal, finetune_config, flags, cause):
    assert cause in refusal(finetune_config, *flags)


def test_an_unsuitable_pretrained_run_is_refused(refusal, finetune_config, pretrainer, toy, train):
    runs.save(train(pretrainer(), toy()).network, "parent/model.ckpt")
    given = [finetune_config, "--model.pretrained=parent"]
    assert "wrong shape: in layer h2" in refusal(*given, "--model.layers.h2.size=6")
    assert "Layer h1's input spans" in refusal(*given, "--data.gain=255")
    assert "use --model.pretrained" in refusal(finetune_config, "--ckpt_path=parent")
    Path("parent/model.ckpt").write_bytes(Path("parent/model.ckpt").read_bytes()[:500])
    assert "truncated" in refusal(*given)


@pytest.mark.parametrize("data", ["own_data.Toy", "in_this_folder.Digits"])
def test_validate_and_test_repeat_the_runs_scores(command, finetune_config, data):
    Path("in_this_folder.py").write_text("import own_data\nclass Digits(own_data.BoltsStyle): ...")
    finetune_config["data"] = {"class_path": data}
    assert command("fit", finetune_config, "--out=run").status == 0
    saved = json.loads(Path("run/metrics.json").read_text())
    for name, split in (("validate", "val"), ("test", "test")):
        lines = command(name, "--config", "run/config.yaml").out.splitlines()
        printed = {line.split(":")[0]: float(line.split()[1]) for line in lines}
        assert printed == {key: value for key, value in saved.items() if key.startswith(split)}


def test_scoring_needs_a_finished_run(command, finetune_config):
    result = command("test", finetune_config)
    assert (result.status, "Name a finished run" in result.err) == (1, True)


def test_configs_lists_and_prints(command):
    listed = command("configs").out.splitlines()
    assert [line.split()[0] for line in listed] == list(configs.shipped())
    assert command("configs", "mnist/rbm").out == configs.find("mnist/rbm").read_text()
    assert command("configs", "nothing").status == 1


def test_help_and_unknown_commands(command):
    assert "--model" in command("fit", "--help").out
    assert command("train").status == 2


@pytest.mark.parametrize(
    ("flags", "method"), [([], "probe"), (["--data.source=own_data.Toy"], "strong-llr")]
)
def test_compare_without_a_config_suits_the_data(command, flags, method):
    run = command("compare", *flags, "--print_config")
    assert run.status == 0, run.err
    assert f"\n  {method}:" in run.out


def test_predicting_and_sampling_start_without_lightning():
    script = """
import sys, lit_pretrain.cli.predict, lit_pretrain.cli.sample, lit_pretrain.cli.likelihood
assert "pytorch_lightning" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_reader_that_has_left_causes_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "lit_pretrain", "configs"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
