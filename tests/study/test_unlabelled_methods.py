"""The methods that learn from unlabelled data, in whole studies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import lit_pretrain
from lit_pretrain.modules import SelfTrainer
from lit_pretrain.modules.propagation import NeighbourGraph
from lit_pretrain.study.design import backbone_methods, own_methods, own_networks, proposal

FOUR = """
labels: [9]
networks:
  net:
    batch_size: 20
    layers: {h1: {layer: {class_path: Dense, init_args: {size: 6}}, rule: Contrastive}}
  wide:
    batch_size: 20
    layers:
      h1: {layer: {class_path: Competitive, init_args: {filters: 4, kernel: 3}}, rule: SoftHebb}
recipes:
  guessing: {model: {class_path: SelfTrainer, init_args: {propagated: 0.5}}, steps: 6}
  spreading: {model: PropagatedProbe, steps: 1}
  ridge: {model: RidgeProbe, steps: 1}
methods:
  self-trained: {stages: [finetune: guessing]}
  propagated: {stages: [probe: spreading]}
  contrastive: {stages: [pretrain: unlabelled, probe: ridge]}
  hebbian: {network: wide, stages: [pretrain: unlabelled, probe: ridge]}
"""
OWN = [name for name in proposal.TWINS if not name.startswith("backbone")]


def test_scrambled_test_labels_change_no_weight(tiny, graph_of, run_graph):
    config = tiny(**yaml.safe_load(FOUR))
    plain, scrambled = (
        run_graph(graph_of(config, f"--data.scramble_test={flag}")) for flag in ("false", "true")
    )
    assert len(plain.weights) >= 8 and all(arm.treated for arm in plain.findings.arms)
    assert not plain.findings.failures
    torch.testing.assert_close(scrambled.weights, plain.weights, rtol=0, atol=0)
    assert not scrambled.rows.test_error.equals(plain.rows.test_error)


def table(labels=30, unlabelled=60, quantity=False):
    rows = np.random.default_rng(0).normal(size=(labels + unlabelled, 5))
    known = rows[:, 0] if quantity else np.where(rows[:, 0] > 0, "up", "down")
    frame = pd.DataFrame(rows).add_prefix("x").assign(label=known)
    frame.loc[labels:, "label"] = None
    frame.to_csv("data.csv", index=False)
    return "--data=data.csv"


def images(side=8, labels=12, unlabelled=24):
    shape = labels + unlabelled, side, side, 3
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    np.savez("data.npz", x=pixels, y=np.append(np.arange(labels) % 2, [-1] * unlabelled))
    return "--data=data.npz"


@pytest.fixture
def study(compare, monkeypatch, tiny_weights):
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 2)
    monkeypatch.setattr(own_methods, "FEWEST_EPOCHS", 1)
    monkeypatch.setattr(own_networks, "PRETRAINING_UPDATES", {"dense": 1, "convolutional": 1})
    for name in ("CONTRASTIVE_UPDATES", "HEBBIAN_UPDATES"):
        monkeypatch.setattr(own_networks, name, 1)
    monkeypatch.setattr(backbone_methods, "USUAL_TUNING", backbone_methods.Tuning(16, 3, 1))
    monkeypatch.setattr(backbone_methods, "HALF_SIZE", 16)

    def run(*flags):
        run = compare("--workers=1", "--folds=2", *flags)
        assert run.status == 0, run.err
        run.text = " ".join(run.out.split())
        run.config = yaml.safe_load(Path("study/config.yaml").read_text())
        return run

    run.backbone = "--backbone=test_resnet", f"--backbone-weights={tiny_weights('test_resnet')}"
    return run


@pytest.mark.parametrize(
    ("data", "flags", "expected"),
    [
        (table, [], ["propagated-self-trained"]),
        (table, ["--effort=quick"], []),
        (table, ["--effort=thorough"], OWN),
        (lambda: table(unlabelled=5), [], ["strong-pretrained"]),
        (lambda: table(quantity=True), [], ["strong-pretrained"]),
        (images, ["--backbone=none"], ["self-trained"]),
        (images, ["a backbone"], ["backbone-propagated", "self-trained"]),
        (lambda: images(40), ["a backbone"], ["backbone-propagated"]),
        (images, ["a backbone", "--effort=quick"], ["backbone-propagated"]),
    ],
)
def test_what_is_tried_suits_the_data_and_comes_with_its_twin(study, data, flags, expected):
    flags = [f for flag in flags for f in (study.backbone if flag == "a backbone" else [flag])]
    config = study(data(), *flags, "--plan-only").config
    assert [name for name in proposal.TWINS if name in config["methods"]] == expected
    assert (config["contrasts"] or []) == [[name, proposal.TWINS[name]] for name in expected]


@pytest.mark.parametrize("data", [table, images])
def test_each_method_trains_by_name_and_self_trainings_twin_trains_longer(study, data):
    run = study(data(), f"--methods=[{', '.join([*OWN, 'strong-scratch', 'wide-probe'])}]")
    assert "self-trained against strong-scratch" in run.text or "self-trained, had" in run.text
    assert "With 15 labels, unlabelled data" in run.text or "With 6 labels, unlab" in run.text
    steps = {name: recipe["steps"] for name, recipe in run.config["recipes"].items()}
    assert steps["strong"] >= 2 * steps["self-training"]
    assert len(lit_pretrain.load("study/best").classes) == 2


def test_a_backbone_learns_from_the_pool_in_three_ways(study):
    named = [name for name in proposal.TWINS if name not in OWN]
    run = study(images(), *study.backbone, f"--methods=[{', '.join(named)}, backbone-probe]")
    assert "the best control, backbone-probe" in run.text
    assert pd.read_csv("study/results.csv").method.unique().tolist() == [*named, "backbone-probe"]


def test_held_out_rows_and_their_copies_stay_out_of_the_graph_and_the_guesses(study, monkeypatch):
    table(unlabelled=30)
    rows = pd.read_csv("data.csv")
    pd.concat([rows, rows[:30].assign(label=None)]).to_csv("data.csv", index=False)
    graphs, clean, of, draw = [], [], NeighbourGraph.of, SelfTrainer.draw

    def spread(features, labelled, pool, *rest):
        graphs.append([set(own.inputs()[:, 0].tolist()) for own in (labelled, pool)])
        return of(features, labelled, pool, *rest)

    def drawn(self, *place):
        held, batch = self.adapters[0].data.split("test").inputs(), draw(self, *place)
        clean.append(not torch.isin(batch[:, 0], held[:, 0]).any())
        return batch

    monkeypatch.setattr(NeighbourGraph, "of", spread)
    monkeypatch.setattr(SelfTrainer, "draw", drawn)
    study("--data=data.csv", "--methods=[propagated, propagated-self-trained]")
    every_label = set(rows.x0[:30].astype("float32").tolist())
    assert all(clean) and clean
    graphs = [graph for graph in graphs if len(graph[0]) >= 15]  # The rest draw a learning curve.
    assert all(pool & every_label == labelled for labelled, pool in graphs)
    assert sorted(len(labelled) for labelled, _ in graphs) == [15, 15, 15, 15, 30]
