"""What helped, in plain words, for the terminal and the report alike."""

import math
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from lit_pretrain.study.analysis import answer
from lit_pretrain.study.analysis.arms import Arm, Comparison
from lit_pretrain.study.analysis.findings import OUTSIDE_WEIGHTS, Findings
from lit_pretrain.study.analysis.statistics import Interval
from lit_pretrain.study.design.own_networks import are_images
from lit_pretrain.wording import listed

RIVALS_OUTCOMES = {
    "helped": "lost",
    "hurt": "won",
    "no clear difference": "neither clearly won nor lost",
}
# A study that is to show a gain four times in five needs its margin this far below that gain.
POWER = 1.43
MOST_GROWTH = 16


def headline(findings: Findings, subject: str, comparison: Comparison) -> str:
    arm, control, verdict = comparison.arm, comparison.control, comparison.gain.verdict
    outcome = f"made {verdict}" if verdict.startswith("no") else verdict
    if verdict == "hurt" and subject != OUTSIDE_WEIGHTS and arm.network != control.network:
        outcome = "didn't give the best model"  # The gap may be the networks' doing.
    them = "them" if subject == OUTSIDE_WEIGHTS else "it"
    return (
        f"With {arm.labels:,} labels, {subject} {outcome}. The best method with {them}, "
        f"{arm.name}, had {comparison.errors[0]:.2%} test error, and the best control, "
        f"{control.name}, had {comparison.errors[1]:.2%}{_luck(findings, comparison)}. "
        f"{explain(findings, comparison)}"
    )


def _luck(findings: Findings, comparison: Comparison) -> str:
    """Why the errors aren't those of the table, if they aren't."""
    plain = {(arm.name, arm.labels): arm.test_error.mean for arm in findings.arms}
    differ = any(
        f"{arm.test_error.mean:.2%}" != f"{plain[arm.name, arm.labels]:.2%}"
        for arm in (comparison.arm, comparison.control)
    )
    return ", after allowing for the luck of being chosen" * differ


def explain(findings: Findings, comparison: Comparison) -> str:
    gain, lost = comparison.gain, comparison.lost
    note = f" Failed runs leave out {lost} of {len(comparison.tried)} pairs." if lost else ""
    if math.isinf(gain.margin):
        return f"It takes two folds or more to tell a gain from luck.{note}"
    unclear = f" {_way_to_settle(findings, gain)}" * (gain.verdict == "no clear difference")
    return f"The gain is {points(gain)}.{unclear}{note}"


def _way_to_settle(findings: Findings, gain: Interval) -> str:
    """A margin falls as the root of the evidence."""
    growth = (POWER * gain.margin / abs(gain.mean)) ** 2 if gain.mean else math.inf
    unseen = f"A gain under {100 * gain.margin:.2f} points could not have been seen."
    times = math.ceil(min(growth, MOST_GROWTH + 1))
    evidence = "labels" if findings.cross_validated else "folds and test examples"
    if times > MOST_GROWTH:
        return f"{unseen} Four times the {evidence} would halve that."
    return f"{unseen} About {times} times the {evidence} would settle a gap of this size."


def points(gain: Interval) -> str:
    if math.isinf(gain.margin):
        return "not known" if math.isnan(gain.mean) else f"{100 * gain.mean:+z.2f} points"
    return f"{100 * gain.mean:+z.2f} points ({100 * gain.low:+z.2f} to {100 * gain.high:+z.2f})"


def headlines(findings: Findings) -> list[tuple[str, str]]:
    """Each sentence, after its verdict if it has one."""
    found = [
        (comparison.gain.verdict, headline(findings, question.subject, comparison))
        for question in findings.questions
        for comparison in question.comparisons
    ]
    return found + [("", sentence) for sentence in _unanswered(findings)]


def _unanswered(findings: Findings) -> Iterator[str]:
    by_reason = defaultdict(list)
    for method, reason in findings.untried.items():
        by_reason[reason].append(method)
    for reason, methods in by_reason.items():
        yield f"The study couldn't try {listed(methods)}. {reason}"
    answered, summary = {question.subject for question in findings.questions}, findings.data_summary
    has_outside = any(arm.outside for arm in findings.arms)
    if OUTSIDE_WEIGHTS not in answered and has_outside:
        yield "There is no verdict on outside weights: it needs finished methods with and without."
    elif not has_outside and not findings.untried and summary and are_images(summary.data):
        yield (
            "Outside weights weren't tried. For photos, backbone-probe is usually far stronger "
            "than any of these methods."
        )
    if findings.subject not in answered:
        way = (
            "--backbone none, under another --out," if findings.untried else "The default --effort"
        )
        hint = f" {way} tries both." if summary else ""
        yield (
            f"There is no verdict on {findings.subject}. That takes a finished network with it, "
            f"and one without.{hint}"
        )


def remarks(findings: Findings) -> list[str]:
    """What else decides how much the headlines are worth."""
    sentences = [*_contrasts(findings), _rival(findings), answer.choices(findings)]
    return [sentence for sentence in sentences if sentence]


def _contrasts(findings: Findings) -> Iterator[str]:
    """Those that a single-task study asks for, at its largest budget, but for a headline."""
    for effect in () if findings.design.transitions else findings.effects:
        arm, control = effect.arm, effect.control
        is_new = arm.labels == findings.budgets[-1] and not _is_stated(findings, effect)
        if is_new and findings.are_contrasted(arm, control):
            subject = f"{arm.name} against {control.name}, with {arm.labels:,} labels"
            yield f"{subject}: {effect.gain.verdict}. {explain(findings, effect)}"


def _is_stated(findings: Findings, comparison: Comparison) -> bool:
    return any(
        (own.arm.name, own.control.name) == (comparison.arm.name, comparison.control.name)
        for question in findings.questions
        for own in question.comparisons
    )


def _rival(findings: Findings) -> str | None:
    if (comparison := findings.against_rival) is None or _is_stated(findings, comparison):
        return None
    outcome = RIVALS_OUTCOMES[comparison.gain.verdict]
    return (
        f"The best rival, {comparison.control.name}, {outcome}: it had "
        f"{comparison.errors[1]:.2%} test error, and our best network, {comparison.arm.name}, had "
        f"{comparison.errors[0]:.2%}{_luck(findings, comparison)}. "
        f"The network's gain is {points(comparison.gain)}."
    )


def error_cell(arm: Arm) -> str:
    if not arm.finished:
        return "failed"
    error = arm.test_error
    margin = "" if math.isinf(error.margin) else f" ± {100 * error.margin:.2f}"
    notes = [f" ({arm.failed} failed)"] * bool(arm.failed) + [" (dropped)"] * arm.dropped
    return f"{100 * error.mean:.2f}{margin}{''.join(notes)}"


def error_table(findings: Findings) -> pd.DataFrame:
    """Test error in percent: a row for each method, and a column for each budget."""
    rows: dict[str, dict[str, str]] = {}
    for arm in findings.arms:
        rows.setdefault(arm.name, {})[f"{arm.labels:,} labels"] = error_cell(arm)
    return pd.DataFrame.from_dict(rows, orient="index")
