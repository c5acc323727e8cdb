import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn import metrics as reference
from torchmetrics import ClasswiseWrapper, MeanAbsoluteError
from torchmetrics.classification import BinaryAUROC, BinaryPrecision, MulticlassRecall

import lit_pretrain
from lit_pretrain.errors import ConfigError
from lit_pretrain.modules import torch_metrics

KAPPA = {
    "class_path": "torchmetrics.classification.MulticlassCohenKappa",
    "init_args": {"num_classes": 3},
}


def test_a_users_metric_is_logged_saved_and_printed_by_test(command, finetune_config, toy):
    flag = f"--model.metrics={json.dumps({'kappa': KAPPA})}"
    assert (run := command("fit", finetune_config, flag, "--out=run")).status == 0, run.err
    saved, network = json.loads(Path("run/metrics.json").read_text()), lit_pretrain.load("run")
    for split in ("val", "test"):
        examples = toy().split(split)
        answers = network(examples.inputs()).argmax(1)
        expected = reference.cohen_kappa_score(examples.labels, answers)
        assert saved[f"{split}_kappa"] == pytest.approx(expected, abs=1e-6)
    assert pd.read_csv(next(Path("run").rglob("metrics.csv"))).val_kappa.notna().sum() >= 3
    assert "test_kappa" in command("test", "--config=run/config.yaml").out


def test_each_kind_of_metric_gets_what_it_takes():
    logits, labels = torch.randn(50, 2), torch.arange(50) % 2
    own = {
        "auroc": BinaryAUROC(),
        "precision": BinaryPrecision(),
        "recall": MulticlassRecall(2, average=None),
    }
    answers, recalls = (
        logits.argmax(1),
        reference.recall_score(labels, logits.argmax(1), average=None),
    )
    assert torch_metrics.computed(own, logits, logits, labels) == pytest.approx({
        "auroc": reference.roc_auc_score(labels, logits.softmax(1)[:, 1]),
        "precision": reference.precision_score(labels, answers),
        "recall_0": recalls[0], "recall_1": recalls[1],
    })  # fmt: skip
    values = torch.randn(50, 1)
    found = torch_metrics.computed({"mae": MeanAbsoluteError()}, values, values, labels.float())
    assert found["mae"] == pytest.approx(reference.mean_absolute_error(labels, values))


def test_a_metric_that_does_not_suit_or_takes_our_name_is_refused(classifier):
    with pytest.raises(ConfigError, match="binary, and there are 3 classes"):
        torch_metrics.computed({"auroc": BinaryAUROC()}, *torch.randn(2, 6, 3), torch.arange(6) % 3)
    with pytest.raises(ConfigError, match="can't be named error"):
        classifier(metrics={"error": BinaryAUROC()})


def test_a_wrapped_metric_counts_the_answers_that_predict_gives():
    scores, labels = torch.randn(50, 2), torch.arange(50) % 2
    recall = MulticlassRecall(2, average=None)
    own = {"plain": recall, "wrapped": ClasswiseWrapper(recall)}
    found = list(
        torch_metrics.computed(own, scores, scores + torch.tensor([3, 0]), labels).values()
    )
    assert found[:2] == found[2:]


def test_confidence_does_not_change_the_area_under_the_curve():
    logits, labels = torch.rand(200, 2), torch.arange(200) % 2
    areas = [torch_metrics.usual(k * logits, k * logits, labels)["auroc"] for k in (1, 30)]
    assert areas[0] == pytest.approx(areas[1], abs=1e-6)


def test_a_metric_that_does_not_suit_is_refused_before_training(classifier, toy):
    with pytest.raises(ConfigError, match="The metric mae"):
        classifier(metrics={"mae": MeanAbsoluteError()}).prepare(toy())
