"""All labels, folds for each budget, and stages shared between folds and studies."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import lit_pretrain
from lit_pretrain.errors import ConfigError
from lit_pretrain.study.execution import worker


def test_each_budget_has_its_own_folds(tiny, graph_of):
    cells = graph_of(
        tiny(labels=[9, 30, "all"], folds={9: 2, "all": 1}), "--methods=[scratch]"
    ).cells
    everything = max(cell.labels for cell in cells)
    assert sorted((cell.labels, cell.fold) for cell in cells) == [
        (9, 0), (9, 1), (30, 0), (30, 1), (30, 2), (everything, 0),
    ]  # fmt: skip


def test_a_recipe_trains_for_the_longer_of_its_steps_and_epochs(tiny, graph_of):
    graph = graph_of(tiny(folds=1), "--methods=[scratch]", "--recipes.plain.epochs=2")
    assert [stage.steps for stage in graph.stages.values()] == [8, 12]


def test_folds_may_share_one_pretraining(tiny, graph_of):
    for once, expected in ((False, 2), (True, 1)):
        stages = graph_of(tiny(pretrain_once=once)).stages.values()
        assert sum(not stage.config.supervised for stage in stages) == expected


def test_all_labels_are_refitted_for_the_epochs_that_validated_best(
    tiny, compare, command, monkeypatch, toy, same
):
    runs, train = [], worker.training.train

    def watched(stage, data, settings, *rest):
        train(stage, data, settings, *rest)
        runs.append((stage, data, settings["callbacks"]))

    monkeypatch.setattr(worker.training, "train", watched)
    config = tiny(labels=["all"], folds=1, only_methods=["pretrained"])
    config["recipes"]["plain"] |= {"steps": None, "epochs": 6, "callbacks": ["Rollback"]}
    assert compare(config).status == 0
    _, (_, trial, [rollback, *_]), (refit, everything, _) = runs
    pool, val = len(toy().split("train")), len(toy().split("val"))
    assert [len(data.split("train")) for data in (trial, everything)] == [pool, pool + val]
    assert refit.global_step / ((pool + val) / 5) == rollback.records[0].step / (pool / 5)
    [row] = pd.read_csv("study/results.csv").itertuples()
    assert row.labels == pool + val
    assert row.val_error == pytest.approx(rollback.records[0].errors / val)
    assert (
        yaml.safe_load(Path("study/best/config.yaml").read_text())["data"]["init_args"]["labels"]
        == "all"
    )
    assert command("fit", "--config=study/best/config.yaml", "--out=again").status == 0
    assert same(lit_pretrain.load("again"), lit_pretrain.load("study/best").forget_calibration())


def test_increments_need_numbers(white, graph_of):
    with pytest.raises(ConfigError, match="increment by increment"):
        graph_of(white(labels=["all"]))


def test_a_study_reuses_only_the_stages_that_it_would_have_trained(
    tiny, command, compare, monkeypatch
):
    assert compare(tiny(labels=[9])).status == 0
    Path("study").rename("earlier")
    trained, run = [], worker.run
    monkeypatch.setattr(worker, "run", lambda order: trained.extend(order.replicas) or run(order))
    assert compare(tiny(), "--reuse=[earlier]").status == 0
    assert [replica.draws[-1].labels for replica in trained] == [30] * 4
    earlier, now = (pd.read_csv(f"{name}/results.csv") for name in ("earlier", "study"))
    assert now[now.labels == 9].reset_index(drop=True).equals(earlier)
    assert "no finished stage" in command("compare", tiny(), "--reuse=[typo]").err
