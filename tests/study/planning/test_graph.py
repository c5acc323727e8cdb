import sys
from dataclasses import replace
from importlib import import_module

import pytest
import torch

from lit_pretrain.study.planning.graph import Graph
from lit_pretrain.study.planning.stage_configs import REINITIALISATION


def end_of(graph, method, labels, fold=0):
    [cell] = [c for c in graph.cells if (c.method, c.labels, c.fold) == (method, labels, fold)]
    return cell.candidates[labels]


def story(stage):
    """From the first stage on: its kind, its increment and whether it resets a layer."""
    return [
        (
            "finetune" if earlier.config.supervised else "pretrain",
            (earlier.draw.earlier_labels, earlier.draw.labels),
            REINITIALISATION in [c["class_path"] for c in earlier.config.trainer["callbacks"]],
        )
        for earlier in reversed(list(stage.lineage()))
    ]


def changed_methods(before, after):
    return {c.method for c in after.cells if c.candidates[c.labels].key not in before.stages}


def test_a_shared_stage_appears_once(tiny_study):
    graph = tiny_study.graph
    pretraining = [stage for stage in graph.stages.values() if not stage.config.supervised]
    assert [stage.draw.fold for stage in pretraining] == [0, 1]
    assert pretraining[0].children == [end_of(graph, "pretrained", n) for n in (9, 30)]
    assert (len(graph.cells), len(graph.stages)) == (8, 10)


def test_a_parents_config_changes_its_childs_key_and_no_other(tiny, tiny_study, graph_of):
    config = tiny()
    config["networks"]["net"]["layers"]["h1"]["lr"] = 0.2
    before, after = tiny_study.graph, graph_of(config)
    assert changed_methods(before, after) == {"pretrained"}
    ends = [end_of(graph, "pretrained", 9) for graph in (before, after)]
    assert ends[0].config.key == ends[1].config.key


def test_a_recipe_changes_the_keys_of_its_own_stages_alone(tiny, tiny_study, graph_of):
    config = tiny()
    config["recipes"]["plain"]["batch_size"] = 6
    kept = [n for key, n in graph_of(config).stages.items() if key in tiny_study.graph.stages]
    assert [stage.config.supervised for stage in kept] == [False, False]


def test_the_data_and_the_seed_change_every_key(tiny_study, toy):
    graph = tiny_study.graph
    assert Graph(replace(graph.design, data=toy()), graph.config, 0).stages.keys() == set(
        graph.stages
    )
    dimmer = Graph(replace(graph.design, data=toy(gain=0.9)), graph.config, 0)
    reseeded = Graph(graph.design, graph.config, 1)
    for other in (dimmer, reseeded):
        assert other.stages.keys().isdisjoint(graph.stages)


def test_paths_and_workers_change_no_key(tiny, toy, graph_of, monkeypatch):
    monkeypatch.setattr("lit_pretrain.datamodules.MNIST.load", lambda _: toy().load())
    here = graph_of(tiny(data="MNIST"), "--data.root=here", "--out=a")
    there = graph_of(tiny(data="MNIST"), "--data.root=there", "--out=b", "--workers=2")
    assert here.design.data.root != there.design.data.root
    assert list(here.stages) == list(there.stages)


def test_a_users_source_changes_the_keys(tiny, graph_of, tmp_path, monkeypatch):
    config = tiny(only_methods=["scratch"])
    config["recipes"]["plain"]["callbacks"] = ["own_callback.Own"]
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / "own_callback.py"
    path.write_text("from pytorch_lightning import Callback\nclass Own(Callback):\n    rate = 1\n")
    import_module("own_callback")
    before = graph_of(config)
    path.write_text(path.read_text().replace("1", "100"))
    after = Graph(before.design, before.config, 0)
    del sys.modules["own_callback"]
    assert after.stages.keys().isdisjoint(before.stages)


def test_methods_get_the_same_labels_seed_and_number_of_updates(tiny_study):
    def setting(method, labels, fold):
        stage = end_of(tiny_study.graph, method, labels, fold)
        data = tiny_study.graph.bank.get(stage.task, stage.draw)
        return data.split("train").rows.tolist(), data.seed_for("train"), stage.steps

    for labels, fold in [(9, 0), (9, 1), (30, 0), (30, 1)]:
        assert setting("scratch", labels, fold) == setting("pretrained", labels, fold)
    first, second = setting("scratch", 9, 0), setting("scratch", 9, 1)
    assert first[0] != second[0] and first[1] != second[1]


def test_methods_get_the_same_noise(tiny, graph_of, run_graph):
    """With the layer reset and the head new, only their noise could set the two apart."""
    reset = [{"reinitialise": ["h1"]}, {"finetune": "plain"}]
    methods = {"a": {"stages": reset}, "b": {"stages": [{"pretrain": "unlabelled"}, *reset]}}
    study = run_graph(graph_of(tiny(methods=methods, labels=[9])))
    a, b = (study.weights[f"{end_of(study.graph, m, 9).key}.best.ckpt"] for m in "ab")
    assert end_of(study.graph, "a", 9) is not end_of(study.graph, "b", 9)
    torch.testing.assert_close(a, b, rtol=0, atol=1e-12)


def test_llr_goes_on_from_its_last_weights_and_is_reset_once(white_study):
    end = end_of(white_study.graph, "llr", 30)
    assert story(end) == [
        ("pretrain", (0, None), False),
        ("finetune", (0, 9), True),
        ("finetune", (9, 19), False),
        ("finetune", (19, 30), False),
    ]
    assert end.parent is end_of(white_study.graph, "llr", 19)
    assert end.parent_weights == end.parent.parent_weights == "last"


def test_the_control_continues_its_dbn_and_starts_a_fresh_network(white_study):
    later, earlier = (end_of(white_study.graph, "pretrained", n) for n in (30, 19))
    increments = [(0, 9), (9, 19), (19, 30)]
    assert story(later) == [(k, i, False) for k in ("pretrain", "finetune") for i in increments]
    shared = set(later.lineage()) & set(earlier.lineage())
    assert [stage.config.supervised for stage in shared] == [False, False]


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        (["--labels", "[19]", "--methods", "[llr, pretrained]"], "labels == 19 & network == 'net'"),
        (["--folds", "1", "--methods=[linear]"], "fold == 0 & method == 'linear'"),
    ],
)
def test_narrowing_gives_the_same_rows(white, white_study, graph_of, run_graph, flags, kept):
    narrow = run_graph(graph_of(white(), *flags))
    assert narrow.graph.stages.keys() < white_study.graph.stages.keys()
    assert narrow.rows.equals(white_study.rows.query(kept).reset_index(drop=True))
