import pytest
import torch
import yaml

from lit_pretrain.errors import ConfigError
from lit_pretrain.settings.parser import as_yaml, stage_parser


@pytest.fixture(scope="module")
def parser(own_data):
    return stage_parser()


@pytest.fixture
def read(parser, tmp_path):
    def run(config, *flags):
        path = tmp_path / "config.yaml"
        path.write_text(config if isinstance(config, str) else as_yaml(config))
        return parser.read(["--config", str(path), *flags])

    return run


def test_a_flag_reaches_one_setting_of_one_layer(parser, read, pretrain_config):
    flags = ["--model.layers.h1.epochs", "7", "--model.layers.h2.layer.size=3", "--data.labels=9"]
    built = parser.build(read(pretrain_config, *flags))
    plans = [(name, plan.epochs, plan.layer.size) for name, plan in built.model.plans.items()]
    assert plans == [("h1", 7, 8), ("h2", 2, 3)]
    assert built.data.labels == 9


@pytest.mark.parametrize("config", [["--config=mnist/rbm"], ["-c", "mnist/rbm"] * 2])
def test_a_flag_before_the_config_counts_too(parser, config):
    settings = parser.read(["--model.layers.h1.epochs", "7", *config, "--seed_everything=3"])
    assert parser.build(settings).model.plans["h1"].epochs == 7 and settings.seed_everything == 3


def test_a_saved_config_reads_back_the_same_and_keeps_the_layers_order(
    parser, read, pretrain_config
):
    layers = pretrain_config["model"]["init_args"]["layers"]
    layers["h1"] = layers.pop("h1")
    plain = parser.plain(read(pretrain_config, "--out", "somewhere"))
    assert list(plain["model"]["init_args"]["layers"]) == ["h2", "h1"]
    assert "out" not in plain
    assert as_yaml(parser.plain(read(plain))) == as_yaml(plain)


@pytest.mark.parametrize(
    ("optimizer", "interval", "halvings"),
    [("SGD", "step", 6), ("RMSprop", "epoch", 2), ("LBFGS", "epoch", 2)],
)
def test_any_torch_optimiser_and_scheduler(
    parser, read, finetune_config, train, optimizer, interval, halvings
):
    finetune_config["model"]["init_args"] |= yaml.safe_load(f"""
        optimizer: {{class_path: torch.optim.{optimizer}, init_args: {{lr: 1e-2}}}}
        lr_scheduler: {{class_path: StepLR, init_args: {{step_size: 1, gamma: 0.5}}}}
        lr_scheduler_interval: {interval}
    """)
    built = parser.build(read(finetune_config))
    [used] = train(built.model, built.data).trainer.optimizers
    assert type(used) is getattr(torch.optim, optimizer)
    assert used.param_groups[0]["lr"] == pytest.approx(0.01 / 2**halvings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: [", "as YAML"),
        ("", "holds no settings"),
        ("model:\n  h1: 1\n  h1: 2", "line 3: h1 is set twice"),
        ("data: Sample", "model"),
    ],
)
def test_a_bad_file_is_refused(read, text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--colour=red", "colour"),
        ("--trainer.max_epoch_count=3", "max_epoch_count"),
        ("--model.layers.h1.epoks=3", "epoks"),
        ("--model.layers.h1.epochs=many", "many"),
        ("--model.layers.h1.epochs=0", "^A layer needs 1 epoch"),
        ("--model.layers.h1.rule=Hebbian", "Hebbian"),
        ("--model.layers.h9.epochs=3", "layer"),
        ("--data.labls=3", "labls"),
        ("--data=nowhere.Data", "nowhere"),
        ("--import=nowhere", "Can't import nowhere"),
        ("--config=mnist/nothing", "neither a file nor a shipped config.*mnist/rbm"),
    ],
)
def test_a_bad_flag_is_named_in_one_line(parser, read, pretrain_config, flag, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        parser.build(read(pretrain_config, flag))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
def test_an_optimiser_has_its_own_defaults(parser, read, finetune_config, optimizer):
    finetune_config["model"]["init_args"]["optimizer"]["class_path"] = optimizer
    made = parser.build(read(finetune_config)).model.make_optimizer([torch.zeros(1)])
    assert made.defaults["weight_decay"] == 0
