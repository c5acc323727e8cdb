import pytest
from sklearn.metrics import f1_score, roc_auc_score
from torch.nn import functional as F
from torchmetrics.functional.classification import multiclass_calibration_error

from lit_pretrain.errors import ConfigError
from lit_pretrain.training import evaluate


def test_scores_are_means_over_examples_not_batches(classifier, own_data, toy, train):
    network, val = train(classifier(), toy()).network, toy().split("val")
    network.classes = ["0", "1", "2"]
    logits = network(val.inputs()).detach()
    expected = {
        "val_error": float((logits.argmax(1) != val.labels).float().mean()),
        "val_loss": float(F.cross_entropy(logits, val.labels)),
        "val_f1": f1_score(val.labels, logits.argmax(1), average="macro"),
        "val_auroc": roc_auc_score(val.labels, logits.softmax(1), multi_class="ovr"),
        "val_calibration_error": float(multiclass_calibration_error(logits, val.labels, 3)),
    }
    uneven = own_data.BoltsStyle()
    uneven.prepare_data()
    uneven.setup("fit")
    assert evaluate(network, uneven, "val", "cpu") == pytest.approx(expected, rel=1e-5)


def test_a_stack_is_scored_by_each_layers_reconstruction(pretrainer, toy, train):
    network = train(pretrainer(), toy()).network.requires_grad_(False)
    inputs, expected = toy().split("test").inputs().flatten(1), {}
    for name, layer in network.layers.items():
        error = F.mse_loss(layer.reconstruct(inputs), inputs)
        expected[f"test_reconstruction_error_{name}"] = float(error)
        inputs = network.layers["h1"](toy().split("test").inputs())
    assert evaluate(network, toy(), "test", "cpu") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("other", "cause"), [({"side": 5}, "1×5×5"), ({"kinds": 2}, "classes")])
def test_data_that_does_not_suit_the_model_is_refused(classifier, toy, train, other, cause):
    network = train(classifier(), toy()).network
    with pytest.raises(ConfigError, match=cause):
        evaluate(network, toy(**other), "test", "cpu")
