import pytest

from lit_pretrain.errors import ConfigError


def test_a_flag_reaches_a_layer_of_a_network(tiny, graph_of):
    flags = ["--networks.net.layers.h1.lr", "1e-3", "--networks.net.layers.h1.layer.size=4"]
    plan = graph_of(tiny(), *flags).design.networks["net"].layers["h1"]
    assert (plan.lr, plan.layer.size, plan.init.scale) == (0.001, 4, 0.3)


def test_an_unknown_layer_is_named(tiny, graph_of):
    with pytest.raises(ConfigError, match=r"has no h2\. Choose from: h1"):
        graph_of(tiny(), "--networks.net.layers.h2.lr=1")


def test_fit_sends_a_study_to_compare(tiny, command):
    assert "Run it with compare" in command("fit", tiny()).err
