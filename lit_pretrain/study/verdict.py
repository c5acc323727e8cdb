"""The findings in plain words, for the terminal and the report alike."""

import math

import pandas as pd

from lit_pretrain.study.findings import Arm, Comparison, Findings
from lit_pretrain.study.statistics import CONFIDENCE, Interval


def headline(findings: Findings, comparison: Comparison) -> str:
    arm, control, gain = comparison.arm, comparison.control, comparison.gain
    subject = findings.subject.lower()
    outcome = (
        f"{subject} made {gain.verdict}"
        if gain.verdict.startswith("no")
        else f"{subject} {gain.verdict}"
    )
    return (
        f"With {arm.labels:,} labels, {outcome}. The best method with it, {arm.name}, had "
        f"{comparison.errors[0]:.2%} test error, and the best control, {control.name}, had "
        f"{comparison.errors[1]:.2%}. {explain(comparison)}"
    )


def explain(comparison: Comparison) -> str:
    gain, pairs = comparison.gain, len(comparison.pairs)
    lost = len(comparison.arm.results) - pairs
    note = f" Failed runs leave out {lost} of {pairs + lost} pairs." if lost else ""
    if math.isinf(gain.margin):
        return f"It takes two folds or more to tell a gain from luck.{note}"
    sentence = f"The gain is {points(gain)}."
    if gain.verdict == "no clear difference":
        sentence += f" A gain under {100 * gain.margin:.2f} points could not have been seen."
        sentence += " More folds would narrow that." if pairs < 3 else ""
    return sentence + note


def points(gain: Interval) -> str:
    if math.isinf(gain.margin):
        return "not known" if math.isnan(gain.mean) else f"{100 * gain.mean:+.2f} points"
    return f"{100 * gain.mean:+.2f} points ({100 * gain.low:+.2f} to {100 * gain.high:+.2f})"


def headlines(findings: Findings) -> list[str]:
    subject = findings.subject.lower()
    missing = f"There is no verdict: it needs a finished method with {subject}, and a control."
    return [headline(findings, comparison) for comparison in findings.headlines] or [missing]


def basis(findings: Findings) -> str:
    """What the figures rest on."""
    design, sizes = findings.design, findings.sizes
    fewest, *_, most = sorted([design.folds_at(budget) for budget in design.labels] * 2)
    folds = f"{fewest} to {most}" if fewest < most else most
    tasks = len({cell.task for cell in findings.graph.cells})
    about, runs = ("about ", f" of {tasks} transitions") if tasks > 1 else ("", "")
    failed = len(findings.failures)
    note = f" {failed:,} of the runs failed, and are in no average." if failed else ""
    if design.pretrain_once:
        note += " The folds share one pretraining, whose own luck the intervals leave out."
    if "all" in design.labels:
        note += " With all labels, each model then trained again, on the validation examples too."
    return (
        f"Besides the training labels, {about}{sizes['val']:,} labels went to validation, which "
        f"alone decides stopping and the best methods. Test errors are on {about}{sizes['test']:,} "
        f"examples, averaged over {folds} fold{'s' * (most > 1)}{runs}. Each {CONFIDENCE:.0%} "
        "interval stands alone, and allows for the spread between runs and the finite test set."
        f"{note}"
    )


def error_cell(arm: Arm) -> str:
    if not arm.finished:
        return "failed"
    error = arm.test_error
    margin = "" if math.isinf(error.margin) else f" ± {100 * error.margin:.2f}"
    return f"{100 * error.mean:.2f}{margin}" + (f" ({arm.failed} failed)" if arm.failed else "")


def error_table(findings: Findings) -> pd.DataFrame:
    """Test error in percent: a row for each method, and a column for each budget."""
    rows: dict[str, dict[str, str]] = {}
    for arm in findings.arms:
        rows.setdefault(arm.name, {})[f"{arm.labels:,} labels"] = error_cell(arm)
    return pd.DataFrame.from_dict(rows, orient="index")
