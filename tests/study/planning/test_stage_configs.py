"""What the stages of a method do to the weights."""

import pytest
import torch


def chain_of(study):
    """The first cell's stages with their weights, from the first on."""
    stage = study.findings.results[0].stage
    return [(n, study.weights[f"{n.key}.best.ckpt"]) for n in reversed(list(stage.lineage()))]


@pytest.fixture
def still(white):
    """One cell whose fine-tuning moves nothing, and so shows the weights that it starts from."""

    def make(*stages, **settings):
        methods = {"only": {"stages": [*stages, {"finetune": "one-pass"}]}}
        config = white(methods=methods, labels=[9], folds=1, **settings)
        config["recipes"]["one-pass"]["model"]["init_args"]["optimizer"]["init_args"]["lr"] = 0.0
        return config

    return make


def test_fresh_weights_are_not_scaled_by_sigma(still, graph_of, run_graph):
    visible = {"class_path": "Gaussian", "init_args": {"sigma": 0.4, "energy": "denoising"}}
    layer = {"class_path": "Dense", "init_args": {"size": 100, "visible": visible}}
    config = still(networks={"net": {"layers": {"h1": {"layer": layer}}}})
    config["recipes"]["one-pass"]["model"]["init_args"]["init"] = {"scale": 0.05}
    [(_, weights)] = chain_of(run_graph(graph_of(config)))
    assert float(weights["network.stack.h1.weight"].std()) == pytest.approx(0.05, rel=0.05)


def test_mixed_pretraining_sees_the_source_and_the_labelled_target(still, graph_of, run_graph):
    study = run_graph(graph_of(still({"pretrain": "mixed"})))
    (first, pretrained), (_, tuned) = chain_of(study)
    data = study.graph.bank.get(first.task, first.draw)
    source, target = data.split("source").inputs(), data.split("train").inputs()
    mean = "network.preprocessing.0.mean"
    assert first.examples == 40 + 9
    torch.testing.assert_close(pretrained[mean].float(), torch.cat([source, target]).mean(0))
    torch.testing.assert_close(tuned[mean].float(), target.mean(0))
    assert study.findings.is_transfer and study.findings.arms[0].treated


def test_a_convolutional_transfer_resets_the_bottom_alone(still, graph_of, run_graph):
    conv = {"layer": {"class_path": "Convolutional", "init_args": {"filters": 3, "kernel": 3}}}
    conv["init"] = {"scale": 0.5}
    networks = {"net": {"layers": {"h1": conv, "h2": conv}}}
    config = still({"pretrain": "source"}, {"reinitialise": ["h1"]}, networks=networks)
    (_, source), (_, target) = chain_of(run_graph(graph_of(config)))
    assert torch.equal(source["network.stack.h2.weight"], target["network.stack.h2.weight"])
    assert target["network.stack.h1.weight"].std() < 0.02 < source["network.stack.h1.weight"].std()


def test_a_source_of_another_size_gets_a_new_bottom_layer(still, graph_of, run_graph):
    config = still({"pretrain": "source"}, {"reinitialise": ["h1"]})
    config["data"]["init_args"]["source"]["init_args"]["side"] = 8
    (_, source), (_, target) = chain_of(run_graph(graph_of(config)))
    assert [w["network.stack.h1.weight"].shape for w in (source, target)] == [(6, 64), (6, 36)]
    assert torch.allclose(source["network.stack.h2.weight"], target["network.stack.h2.weight"])


def test_a_source_of_another_size_is_refused_without_a_reset(still, compare, tmp_path):
    config = still({"pretrain": "source"})
    config["data"]["init_args"]["source"]["init_args"]["side"] = 8
    run = compare(config)
    assert run.status == 1
    assert all(part in run.err for part in ("only", "1×8×8", "1×6×6", "reinitialise layer h1"))
    assert not (tmp_path / "study").exists()
