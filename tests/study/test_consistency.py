"""Studies that would otherwise give a wrong answer without a word."""

import pytest
import torch

from lit_pretrain.errors import ConfigError


def test_data_that_changes_between_readings_is_a_failure(tiny, compare):
    run = compare(tiny(data="own_data.Reshuffled", labels=[9], folds=1))
    assert run.status == 1 and "gave other data when it was read again" in run.err


def test_twins_share_their_preprocessing(tiny, graph_of, run_graph):
    config = tiny(labels=[9], folds=1)
    config["networks"]["net"]["preprocessing"] = ["Standardisation"]
    config["networks"]["net"]["layers"]["h1"]["layer"]["init_args"]["visible"] = "Gaussian"
    config["methods"]["pretrained"]["stages"][0] = {"pretrain": "train"}
    study = run_graph(graph_of(config))
    scratch, pretrained = (
        study.weights[f"{result.stage.key}.best.ckpt"]["network.preprocessing.0.mean"]
        for result in study.findings.results
    )
    torch.testing.assert_close(scratch, pretrained)


def test_a_method_with_more_supervised_stages_is_no_twin(tiny, graph_of, run_graph):
    config = tiny(labels=[9], folds=1)
    config["methods"]["twice"] = {
        "stages": [*config["methods"]["pretrained"]["stages"], {"finetune": "plain"}]
    }
    effects = run_graph(graph_of(config)).findings.effects
    assert [(effect.arm.name, effect.control.name) for effect in effects] == [
        ("pretrained", "scratch")
    ]


def test_a_transitions_source_is_never_replaced_by_other_data(white, graph_of):
    with pytest.raises(ConfigError, match="either other data or some of the classes"):
        graph_of(white(transitions={"pairs": [[[0], [1, 2]]]}))
