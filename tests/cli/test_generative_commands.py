"""The `sample` and `likelihood` commands."""

import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import lit_pretrain
from lit_pretrain import generative
from lit_pretrain.runs.files import read_json

GAUSSIAN = "--model.layers.h1.layer.visible=Gaussian"
HASTY = "--chains=5", "--temperatures=20"


@pytest.fixture
def fit(command, pretrain_config):
    def run(*flags):
        result = command("fit", pretrain_config, *flags, "--out=run")
        assert result.status == 0, result.err
        return lit_pretrain.load("run")

    return run


def metrics():
    return read_json(Path("run/metrics.json"))


def test_likelihood_prints_and_records_the_exact_figure(fit, command, toy):
    expected = generative.likelihood(fit(), toy().split("test").inputs())
    before, printed = metrics(), command("likelihood", "run").out
    assert f"exact        {expected.mean:.2f}" in printed and "nats per example" in printed
    assert "drawn as 0 or 1" in printed and "h1 alone, without h2" in printed
    added = {"log_partition": expected.log_partition.value, "test_log_likelihood": expected.mean}
    assert metrics() == pytest.approx(before | added, abs=1e-4)


def test_each_split_keeps_its_latest_figures_and_no_stale_ones(fit, command):
    fit()
    before = metrics().keys()
    assert "reverse AIS" in command("likelihood", "run", "--estimate", *HASTY).out
    tested = metrics()
    assert tested.keys() - before == {
        "log_partition", "log_partition_stderr", "log_partition_reverse",
        "log_partition_reverse_stderr", "test_log_likelihood", "test_log_likelihood_reverse",
    }  # fmt: skip
    command("likelihood", "run", "--split=val")
    assert metrics().items() > tested.items()
    command("likelihood", "run")
    assert metrics().keys() - before == {
        "log_partition",
        "test_log_likelihood",
        "val_log_likelihood",
    }


def test_a_runs_own_files_are_neither_overwritten_nor_scored_once_changed(fit, command, toy):
    examples = toy().split("train")
    np.save("x.npy", examples.inputs().numpy())
    np.save("y.npy", examples.labels.numpy())
    fit("--data=x.npy", "--label=y.npy")
    np.save("new.npy", np.load("x.npy"))
    for arguments in (
        ("sample", "run", "--to=x.npy"),
        ("predict", "run", "--data=new.npy", "--to=y.npy"),
    ):
        assert "part of the run's data" in command(*arguments).err
    assert command("likelihood", "run").status == 0
    recorded = metrics()
    np.save("x.npy", 1 - np.load("x.npy"))
    assert (
        "has changed since training" in command("likelihood", "run").err and metrics() == recorded
    )


def test_other_data_is_scored_but_not_recorded(fit, command, toy):
    inputs = toy().split("val").inputs().round()
    expected, before = generative.likelihood(fit(), inputs), metrics()
    np.save("new.npy", inputs.numpy())
    assert f"{expected.mean:.2f}" in command("likelihood", "run/model.ckpt", "--data=new.npy").out
    assert metrics() == before
    assert "Give --data PATH" in command("likelihood", "run/model.ckpt").err


def test_a_table_is_scored_without_its_empty_rows_and_gives_no_samples(fit, command):
    rows = "".join(f"{a:.3f},{b:.3f}\n" for a, b in np.random.default_rng(0).random((30, 2)))
    Path("clean.csv").write_text(f"width,height\n{rows}")
    Path("typed.csv").write_text(f"width,height\n-,-\n{rows}")
    fit(GAUSSIAN, "--data=clean.csv")
    clean, typed = (command("likelihood", "run", f"--data={n}.csv").out for n in ("clean", "typed"))
    assert clean == typed and "30 examples" in clean and "after TableEncoding" in clean
    for to in ("rows.png", "rows.npy"):
        assert "can't give rows" in command("sample", "run", "--to", to).err


def test_noisy_relus_have_no_likelihood(fit, command):
    fit("--model.layers.h1.layer.hidden=NoisyReLU", "--model.layers.h2.layer.visible=NoisyReLU")
    before, result = metrics(), command("likelihood", "run")
    assert result.status == 1 and "h1 has no likelihood" in result.err and metrics() == before


def test_a_strangers_config_imports_nothing(fit, command):
    fit()
    Path("planted.py").write_text("open('marker', 'w')")
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    Path("run/config.yaml").write_text(
        yaml.safe_dump(config | {"data": {"class_path": "planted.X"}})
    )
    assert "--import" in command("likelihood", "run").err and not Path("marker").exists()


def test_a_picture_shows_the_samples_in_the_datas_own_scale(fit, command):
    model = fit()
    drawn, expected = (generative.sample(model, 1, 5, seed=3, means=m).numpy() for m in (0, 1))
    for name in ("one.npy", "one.png"):
        result = command("sample", "run", "--to", name, "--count=1", "--steps=5", "--seed=3")
        assert result.out == f"Wrote 1 sample to {name}.\n"
    np.testing.assert_array_equal(np.load("one.npy"), drawn)
    tile = np.asarray(Image.open("one.png"))[2:-2, 2:-2, 0] / 255
    np.testing.assert_allclose(
        tile[:: len(tile) // 6, :: len(tile) // 6], expected[0, 0], atol=3e-3
    )


def test_preprocessing_that_cant_be_undone_is_named(fit, command):
    fit(GAUSSIAN, "--model.preprocessing=[ContrastNormalisation]")
    for arguments in ("sample", "run", "--to=s.png", "--steps=2"), ("likelihood", "run"):
        assert "ContrastNormalisation" in command(*arguments).out
    assert "can't be undone" in command("sample", "run", "--to=s.npy").err


def test_a_threshold_is_named(fit, command):
    fit("--model.preprocessing=[Binarisation]")
    assert "after Binarisation at 0.5" in command("likelihood", "run").out


def test_a_split_that_a_data_module_draws_itself_is_the_one_of_training(command, pretrain_config):
    pretrain_config |= {"data": {"class_path": "own_data.RandomlySplit"}, "seed_everything": 3}
    assert command("fit", pretrain_config, "--out=run").status == 0
    split = sys.modules["own_data"].RandomlySplit.splits
    for arguments in ("likelihood", "run"), ("test", "--config=run/config.yaml"):
        assert command(*arguments).status == 0
    assert len(split) == 3 and split[0] == split[1] == split[2]


def test_bad_requests_are_refused_and_write_nothing(fit, command, finetune_config):
    fit()
    command("fit", finetune_config, "--out=tuned")
    for arguments, message in [
        (("sample", "run", "--to=s.jpg"), "must end in .png"),
        (("sample", "run", "--to=s.png", "--count=0"), "1 or more"),
        (("sample", "run", "--to=s.png", "--count=99999"), "at most 10,000"),
        (("sample", "tuned", "--to=s.png"), "only pretrained"),
        (("likelihood", "tuned"), "only pretrained"),
        (("likelihood", "run", "--chains=1"), "2 chains"),
    ]:
        result = command(*arguments)
        assert result.status == 1 and message in result.err
    assert not list(Path().glob("s.*"))
