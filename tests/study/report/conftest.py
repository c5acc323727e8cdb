import pytest
import yaml

from lit_pretrain.study import command, study_parser


def stack(size):
    return {"layers": {"h1": {"layer": {"class_path": "Dense", "init_args": {"size": size}}}}}


def recipe(model, lr):
    optimizer = {"class_path": "AdamW", "init_args": {"lr": lr}}
    return {"model": {"class_path": model, "init_args": {"optimizer": optimizer}}, "steps": 8}


TINY = {
    "data": "Sample",
    "labels": [20, 100],
    "folds": 2,
    "workers": 1,
    "accelerator": "cpu",
    "networks": {"small": stack(12), "wide": stack(20), "pixels": {"layers": {}}},
    "recipes": {
        "plain": recipe("FineTuner", 0.03),
        "other": recipe("FineTuner", 0.05),
        "softmax": recipe("LinearProbe", 0.03),
    },
}


@pytest.fixture(scope="session")
def plan_study(tmp_path_factory):
    """The graph of a tiny study with these settings, and a folder for it."""

    def plan(**settings):
        out = tmp_path_factory.mktemp("study")
        config = out / "study.yaml"
        config.write_text(yaml.safe_dump(TINY | settings, sort_keys=False), encoding="utf-8")
        parser = study_parser()
        return command.plan(parser, parser.read(["--config", str(config)])), out

    return plan
