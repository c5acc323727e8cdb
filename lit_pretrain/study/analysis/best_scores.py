"""`best/metrics.json`."""

import math

import torch

from lit_pretrain.datamodules import Split
from lit_pretrain.modules import Classifier, torch_metrics
from lit_pretrain.study.analysis import estimate
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.results import Result


def best_scores(findings: Findings) -> dict[str, float]:
    """The estimate, and then the usual metrics and the recipe's own."""
    arm, standing, expected = findings.best_arm, findings.standing, estimate.of_best(findings)
    assert arm and standing and expected
    validated = arm.finished if findings.selection.joins_folds else standing.finished
    val_error = sum(result.val_error for result in validated) / len(validated)
    return {
        # Without validation data, it is the error on the held-out examples that chose the method.
        "val_error": arm.test_error.mean if math.isnan(val_error) else val_error,
        "test_error": expected.error,
        "test_error_low": expected.low,
        "test_error_high": expected.high,
        **_others(findings, validated, "val"),
        **_others(findings, standing.finished, "test"),
    }


def _others(findings: Findings, results: list[Result], split: Split) -> dict[str, float]:
    labels = torch.cat([findings.data_of(result).split(split).labels for result in results])
    if not len(labels):
        return {}
    scores = torch.cat([result.scores[split] for result in results])
    logits = torch.cat([r.scores[split] + torch.tensor(r.class_offsets or 0.0) for r in results])
    config = results[0].stage.config
    module = None if config.is_rival else config.build()[0]
    own = module.metrics if isinstance(module, Classifier) else {}
    is_quantity = findings.design.data.dataset.regression
    values = {} if is_quantity else torch_metrics.usual(scores, logits, labels)
    values |= torch_metrics.computed(own, scores, logits, labels)
    return {f"{split}_{name}": float(f"{value:.7g}") for name, value in values.items()}
