"""The study's fast path against White's protocol written out, one plain stage at a time."""

import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning import Callback

from lit_pretrain.callbacks import Reinitialisation
from lit_pretrain.datamodules import Examples, Subdomains
from lit_pretrain.layers import Dense, Gaussian, Init, Standardisation
from lit_pretrain.modules import FineTuner, LayerPlan, Pretrainer
from lit_pretrain.study.planning.jobs import waves

INCREMENTS = list(pairwise([0, 9, 19, 30]))
SIX_CLASSES = {"class_path": "own_data.Toy", "init_args": {"size": 72, "kinds": 6}}
BOTH_WAYS = {"pairs": [[list("abc"), list("def")]], "both_ways": True}


@torch.no_grad()
def mistakes(network, examples):
    return network(examples.inputs()).argmax(1) != examples.labels


def error(network, examples):
    return int(mistakes(network, examples).sum()) / len(examples)


class PlainValidation(Callback):
    def __init__(self, val):
        self.val, self.least = val, 1.0

    def on_train_batch_end(self, trainer, module, *_):
        if (found := error(module.network, self.val)) <= self.least:
            self.least, self.best = found, copy.deepcopy(module.network)


def appendix_b3(method, make_data, train):
    """The model that each increment yields, by its number of labels."""
    plans = {
        "h1": LayerPlan(Dense(6, visible=Gaussian()), lr=0.02),
        "h2": LayerPlan(Dense(5), inputs="samples", init=Init(scale=2.0)),
    }
    steps = [Standardisation()]

    def run(stage, start, data, *callbacks, **trainer):
        data.seed = 0
        if start is not None:
            stage.start_from(start)
        return train(stage, data, *callbacks, precision="64-true", **trainer).network

    def pretrain(start, split, earlier=0, labels=None):
        data = make_data(labels=labels, earlier_labels=earlier, batch_size=5)
        return run(Pretrainer(plans, steps, split=split, refit_preprocessing=True), start, data)

    def finetune(start, earlier, labels, *callbacks):
        data = make_data(labels=labels, earlier_labels=earlier, batch_size=2)
        stage = FineTuner(
            layers={} if method == "linear" else None,
            preprocessing=steps,
            refit_preprocessing=earlier > 0 or method == "llr",
            split="increment",
            statistics="train",
            optimizer=partial(torch.optim.SGD, lr=1.0, momentum=0.9),
        )
        validation = PlainValidation(data.split("val"))
        last = run(stage, start, data, *callbacks, validation, max_epochs=1)
        return SimpleNamespace(last=last, best=validation.best, val=validation.least, data=data)

    models, dbn = {}, None
    network = pretrain(None, "source") if method == "llr" else None
    for index, (earlier, labels) in enumerate(INCREMENTS):
        if method == "pretrained":
            network = dbn = pretrain(dbn, "increment", earlier, labels)
            for increment in INCREMENTS[:index]:
                network = finetune(network, *increment).last
        reset = [Reinitialisation(["h1"])] if method == "llr" and index == 0 else []
        models[labels] = finetune(network, earlier, labels, *reset)
        network = models[labels].last
    return models


def assert_follows_the_protocol(study, make_data, train):
    assert {len(job.chains) for wave in waves(study.graph) for job in wave} == {2}
    references, compared, rolled_back = {}, 0, False
    for result in study.findings.results:
        cell = result.cell
        run = cell.method, cell.task, cell.fold
        if run not in references:
            its_data = partial(make_data, cell.task, fold=cell.fold, shuffle=False)
            references[run] = appendix_b3(cell.method, its_data, train)
        models = references[run]
        own = models[cell.labels]
        for kind in ("best", "last"):
            if found := study.weights.get(f"{cell.candidates[cell.labels].key}.{kind}.ckpt"):
                expected = getattr(own, kind).state_dict(prefix="network.")
                assert found["network.head.weight"].dtype == torch.float64
                torch.testing.assert_close(found, dict(expected), rtol=0, atol=1e-9)
                compared += 1
        standing = own
        for labels in sorted(models, reverse=True):
            if labels < cell.labels and models[labels].val < standing.val:
                standing = models[labels]
        assert result.stage.draw.labels == standing.data.labels
        assert result.val_error == standing.val
        assert result.train_error == error(standing.best, standing.data.split("train"))
        assert result.losses.tolist() == mistakes(standing.best, own.data.split("test")).tolist()
        rolled_back |= not torch.equal(own.best.head.weight, own.last.head.weight)
    assert rolled_back, "The study is too tame to show the protocol."
    return compared


def test_folds_in_replicas_agree_with_one_stage_at_a_time(white_study, toy, train):
    def make_data(_, **settings):
        return toy(source=toy(size=40, kinds=5), **settings)

    # Every cell's best weights, and the last weights of those that are continued.
    assert assert_follows_the_protocol(white_study, make_data, train) == 18 + 8
    assert (white_study.rows.standing_labels < white_study.rows.labels).any()


@pytest.fixture(scope="module")
def transitions(white, graph_of, run_graph):
    return run_graph(graph_of(white(data=SIX_CLASSES, transitions=BOTH_WAYS, folds=1)))


def test_transitions_in_replicas_agree_with_one_stage_at_a_time(transitions, toy, train):
    def make_data(task, **settings):
        return Subdomains(toy(size=72, kinds=6), task.target, task.source, **settings)

    assert assert_follows_the_protocol(transitions, make_data, train) == 8
    pairs = set(zip(transitions.rows.source, transitions.rows.target, strict=True))
    assert pairs == {("a b c", "d e f"), ("d e f", "a b c")}


def test_a_diverging_replica_leaves_the_others_as_they_would_be_alone(
    tiny, toy, graph_of, run_graph, monkeypatch
):
    def load(self, original=toy.load):
        dataset = original(self)
        dataset.pool.storage[dataset.pool.labels == 0] *= 1e12
        return dataset

    monkeypatch.setattr(toy, "load", load)
    sgd = {"optimizer": {"class_path": "SGD", "init_args": {"lr": 0.1}}}
    config = tiny(data=SIX_CLASSES, labels=[30], folds=1, networks={"pixels": {"layers": {}}})
    config["recipes"]["plain"]["model"]["init_args"] = sgd
    config["methods"] = {"twice": {"stages": [{"finetune": "plain"}] * 2}}
    both = run_graph(graph_of(config | {"transitions": BOTH_WAYS}))
    alone = run_graph(graph_of(config | {"transitions": {"pairs": BOTH_WAYS["pairs"]}}))
    [[job]] = waves(both.graph)
    assert [len(chain) for chain in job.chains] == [2, 2]
    assert both.rows.failure[0] == "" and "diverged" in both.rows.failure[1]
    assert both.rows[:1].equals(alone.rows)


def test_scrambled_test_labels_change_no_weight_and_no_choice(
    tiny, tiny_study, graph_of, run_graph
):
    scrambled = run_graph(graph_of(tiny(), "--data.scramble_test=true"))

    def choices(findings):
        arms = [(c.arm.name, c.control.name) for c in findings.questions[0].comparisons]
        return arms, findings.best_result().stage.key, findings.best_arm.name

    torch.testing.assert_close(scrambled.weights, tiny_study.weights, rtol=0, atol=0)
    assert choices(scrambled.findings) == choices(tiny_study.findings)
    assert scrambled.rows.val_error.equals(tiny_study.rows.val_error)
    assert not scrambled.rows.test_error.equals(tiny_study.rows.test_error)


def test_source_labels_are_never_used(white, white_study, toy, graph_of, run_graph, monkeypatch):
    def load(self, original=toy.load):
        dataset = original(self)
        spoilt = Examples(dataset.pool.storage, torch.zeros(len(dataset.pool)))
        return replace(dataset, pool=spoilt) if self.kinds == 5 else dataset

    monkeypatch.setattr(toy, "load", load)
    study = run_graph(graph_of(white(only_methods=["llr"], labels=[9])))
    assert not study.graph.design.data.source.dataset.pool.labels.any()
    expected = {name: white_study.weights[name] for name in study.weights}
    assert len(expected) == 4
    torch.testing.assert_close(study.weights, expected, rtol=0, atol=0)


def test_a_transitions_source_comes_without_labels(transitions):
    sources = [n for n in transitions.graph.stages.values() if n.config.split == "source"]
    assert len(sources) == 2
    for stage in sources:
        examples = transitions.graph.bank.get(stage.task, stage.draw).split("source")
        assert examples.labels.unique().tolist() == [-1]
        assert {"abcdef"[row % 6] for row in examples.rows} == set(stage.task.source)
