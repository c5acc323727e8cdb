"""`best/metrics.json`."""

import math

from lit_pretrain.datamodules import Split
from lit_pretrain.modules import Classifier, torch_metrics
from lit_pretrain.study.analysis import estimate
from lit_pretrain.study.analysis.answers import Answers
from lit_pretrain.study.analysis.calibration import of_the_tests
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.forecast import forecast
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
        **_doubled(findings),
        **_others(findings, validated, "val"),
        **_others(findings, standing.finished, "test"),
    }


def _doubled(findings: Findings) -> dict[str, float]:
    if (ahead := forecast(findings)) is None:
        return {}
    ends = {"": ahead.doubled.error, "_low": ahead.doubled.low, "_high": ahead.doubled.high}
    return {f"error_with_twice_the_labels{end}": value for end, value in ends.items()}


def _others(findings: Findings, results: list[Result], split: Split) -> dict[str, float]:
    if not (answers := Answers.of(findings, results, split).typical):
        return {}
    labels, scores = answers.labels, answers.scores
    logits = of_the_tests(findings).logits(scores)
    config = results[0].stage.config
    module = None if config.is_rival else config.build()[0]
    own = module.metrics if isinstance(module, Classifier) else {}
    is_quantity = findings.design.data.dataset.regression
    values = {} if is_quantity else torch_metrics.usual(scores, logits, labels)
    values |= torch_metrics.computed(own, scores, logits, labels)
    return {f"{split}_{name}": float(f"{value:.7g}") for name, value in values.items()}
