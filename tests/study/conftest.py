from types import SimpleNamespace

import pytest
import torch
import yaml

from lit_pretrain.study import command as study_command
from lit_pretrain.study import study_parser
from lit_pretrain.study.analysis import results
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.execution.scheduler import Scheduler
from lit_pretrain.study.execution.store import Store

TINY = """
data: own_data.Toy
labels: [9, 30]
folds: 2
workers: 1
accelerator: cpu
precision: 64-true
networks:
  net:
    batch_size: 20
    layers:
      h1: {layer: {class_path: Dense, init_args: {size: 6}}, lr: 0.1, init: {scale: 0.3}}
recipes:
  plain:
    model:
      class_path: FineTuner
      init_args:
        dropout: 0.1
        augmentation: {rotation: 5}
        optimizer: {class_path: AdamW, init_args: {lr: 0.1}}
    steps: 8
    batch_size: 5
    callbacks: [{class_path: Rollback, init_args: {every: 2, unit: batch}}]
methods:
  scratch: {stages: [finetune: plain]}
  pretrained: {stages: [pretrain: unlabelled, finetune: plain]}
"""

WHITE = """
data:
  class_path: own_data.Toy
  init_args: {source: {class_path: own_data.Toy, init_args: {size: 40, kinds: 5}}}
labels: [9, 19, 30]
increments: [9, 19]
networks:
  net:
    preprocessing: [Standardisation]
    batch_size: 5
    shuffle: false
    layers:
      h1: {layer: {class_path: Dense, init_args: {size: 6, visible: Gaussian}}, lr: 0.02}
      h2: {layer: {class_path: Dense, init_args: {size: 5}}, inputs: samples, init: {scale: 2.0}}
  pixels: {preprocessing: [Standardisation], layers: {}}
recipes:
  one-pass:
    model:
      class_path: FineTuner
      init_args:
        split: increment
        statistics: train
        optimizer: {class_path: SGD, init_args: {lr: 1.0, momentum: 0.9}}
    epochs: 1
    batch_size: 2
    shuffle: false
    callbacks: [{class_path: Rollback, init_args: {every: 1, unit: batch}}]
methods:
  llr: {stages: [pretrain: source, reinitialise: [h1], finetune: one-pass]}
  pretrained: {stages: [pretrain: increment, finetune: one-pass]}
  linear: {network: pixels, stages: [finetune: one-pass]}
"""


@pytest.fixture(scope="session")
def tiny(own_data):
    """Makes the config of a study of two methods, two budgets and two folds."""
    return lambda **settings: yaml.safe_load(TINY) | settings


@pytest.fixture(scope="session")
def white(tiny):
    """Makes the config of White's three methods, over three increments."""
    return lambda **settings: tiny(**yaml.safe_load(WHITE) | settings)


@pytest.fixture(scope="session")
def graph_of(tmp_path_factory):
    def plan(config, *flags):
        path = tmp_path_factory.mktemp("config") / "study.yaml"
        path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        parser = study_parser()
        return study_command.plan(parser, parser.read(["--config", str(path), *flags]))

    return plan


@pytest.fixture(scope="session")
def run_graph(tmp_path_factory):
    """Trains a study. It writes no report, and keeps every stage's weights."""

    def run(graph):
        store = Store(tmp_path_factory.mktemp("study"))
        scheduler = Scheduler(graph, store)
        scheduler.run()
        findings = Findings(graph, results.gather(graph, store, scheduler.failures))
        return SimpleNamespace(
            graph=graph,
            store=store,
            findings=findings,
            rows=findings.table.drop(columns="seconds"),
            weights={
                path.name: torch.load(path, weights_only=True)["state_dict"]
                for path in store.folder.glob("*.ckpt")
            },
        )

    return run


@pytest.fixture(scope="session")
def tiny_study(tiny, graph_of, run_graph):
    return run_graph(graph_of(tiny()))


@pytest.fixture(scope="session")
def white_study(white, graph_of, run_graph):
    return run_graph(graph_of(white()))


@pytest.fixture(scope="session")
def assert_identical():
    """Two trained studies have the same stages, rows and weights, bit for bit."""

    def check(first, second):
        assert first.weights and not first.findings.failures
        assert first.rows.equals(second.rows)
        torch.testing.assert_close(first.weights, second.weights, rtol=0, atol=0)

    return check


@pytest.fixture
def compare(command, monkeypatch):
    """`lit-pretrain compare --out study`, without the report, which is slow to draw."""
    monkeypatch.setattr(study_command, "write_report", lambda *_: None)
    return lambda *arguments: command("compare", *arguments, "--out", "study")
