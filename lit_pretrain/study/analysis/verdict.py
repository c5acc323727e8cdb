"""The findings in plain words, for the terminal and the report alike."""

import math
from collections.abc import Iterator

import pandas as pd

from lit_pretrain import metrics
from lit_pretrain.rivals import ImageNetProbe
from lit_pretrain.runtime import hub
from lit_pretrain.study.analysis.findings import Arm, Comparison, Findings
from lit_pretrain.study.analysis.statistics import CONFIDENCE, Interval
from lit_pretrain.study.design.proposal import SMALLEST_IMAGE

RIVALS_OUTCOMES = {
    "helped": "lost",
    "hurt": "won",
    "no clear difference": "neither clearly won nor lost",
}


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


def remarks(findings: Findings) -> list[str]:
    """What else decides how much the headlines are worth."""
    sentences = [*_contrasts(findings), _rival(findings), _untried(findings), _baseline(findings)]
    return [sentence for sentence in sentences if sentence]


def _contrasts(findings: Findings) -> Iterator[str]:
    """Those that a single-task study asks for, at its largest budget, but for a headline."""
    stated = {(headline.arm.name, headline.control.name) for headline in findings.headlines}
    for effect in () if findings.design.transitions else findings.effects:
        arm, control = effect.arm, effect.control
        is_new = arm.labels == findings.budgets[-1] and (arm.name, control.name) not in stated
        if is_new and findings.are_contrasted(arm, control):
            subject = f"{arm.name} against {control.name}, with {arm.labels:,} labels"
            yield f"{subject}: {effect.gain.verdict}. {explain(effect)}"


def _rival(findings: Findings) -> str | None:
    if (comparison := findings.against_rival) is None:
        return None
    outcome = RIVALS_OUTCOMES[comparison.gain.verdict]
    return (
        f"The best rival, {comparison.control.name}, {outcome}: it had "
        f"{comparison.errors[1]:.2%} test error, and our best, {comparison.arm.name}, had "
        f"{comparison.errors[0]:.2%}. Our gain is {points(comparison.gain)}."
    )


def _untried(findings: Findings) -> str | None:
    design = findings.design
    probes = {
        name
        for name, method in design.methods.items()
        if any(isinstance(spec.rival, ImageNetProbe) for spec in method.stages)
    }
    arms = [arm for arm in findings.arms if arm.method in probes]
    if not (findings.data_summary and ImageNetProbe.suits(design.data)) or any(
        a.finished for a in arms
    ):
        return None
    if arms:
        reason = f"Its runs failed. {arms[0].results[0].failure}"
    elif probes:
        reason = f"Add {min(probes)} to --methods."
    elif not hub.has_timm():
        reason = "It needs the timm extra, and its weights from Hugging Face."
    elif min(design.data.dims[1:]) < SMALLEST_IMAGE:
        reason = f"It is proposed only at a working size of {SMALLEST_IMAGE} pixels or more a side."
    elif not hub.cached_weights(ImageNetProbe().backbone):
        reason = (
            "Its weights aren't here, so it is proposed only when Hugging Face can supply them."
        )
    else:
        reason = "The study's config has no method with the rival ImageNetProbe."
    return (
        "For photos, a probe on an ImageNet backbone is usually stronger than any of these, and it "
        f"wasn't tried. {reason}"
    )


def _baseline(findings: Findings) -> str | None:
    if (comparison := findings.against_baseline) is None:
        return None
    data = findings.design.data
    if data.dataset.regression:
        guess = "Always answering with the mean"
    else:
        counts = data.dataset.pool.labels.bincount()
        name, share = data.classes[int(counts.argmax())], float(counts.max() / counts.sum())
        guess = f"Always guessing the commonest class, {name} ({share:.1%} of the labels),"
    is_shown = comparison.gain.verdict == "helped" or math.isinf(comparison.gain.margin)
    doubt = "" if is_shown else " Our best model isn't clearly better than that."
    return f"{guess} has {comparison.errors[1]:.2%} test error.{doubt}"


def basis(findings: Findings) -> str:
    """What the figures rest on."""
    return " ".join(_grounds(findings))


def _grounds(findings: Findings) -> Iterator[str]:
    design = findings.design
    if design.data.metric != "error" or findings.data_summary:
        yield f"The error is {metrics.MEANINGS[design.data.metric]}."
    yield _protocol(findings)
    yield (
        f"Each {CONFIDENCE:.0%} interval stands alone, and allows for the spread between runs and "
        "the finite test set."
    )
    if findings.cross_validated and (best := findings.best_arm(findings.budgets[-1])):
        yield f"best/ holds {best.name}, which validated best on average, refitted on all labels."
    if findings.data_summary:
        yield _units(findings)
    if findings.failures:
        yield f"{len(findings.failures):,} of the runs failed, and are in no average."
    stages = findings.graph.stages.values()
    if any(stage.parent and stage.parent.draw.fold != stage.draw.fold for stage in stages):
        yield "Folds share a pretraining, whose own luck the intervals leave out."
    if "all" in design.labels:
        yield "With all labels, each model then trained again, on the validation examples too."


def _protocol(findings: Findings) -> str:
    design, sizes = findings.design, findings.sizes
    fewest, *_, most = sorted([design.folds_at(budget) for budget in design.labels] * 2)
    if findings.cross_validated:
        return (
            f"Each of the {len(design.data.dataset.pool):,} labels is tested once, in one of "
            f"{most} folds. Each fold trains on about {sizes['train']:,}, and gives about "
            f"{sizes['val']:,} to validation, which alone decides its stopping and best methods."
        )
    folds = f"{fewest} to {most}" if fewest < most else most
    tasks = len({cell.task for cell in findings.graph.cells})
    about, runs = ("about ", f" of {tasks} transitions") if tasks > 1 else ("", "")
    return (
        f"Besides the training labels, {about}{sizes['val']:,} labels went to validation, which "
        f"alone decides stopping and the best methods. Test errors are on {about}{sizes['test']:,} "
        f"examples, averaged over {folds} fold{'s' * (most > 1)}{runs}."
    )


def _units(findings: Findings) -> str:
    ties = findings.data_summary and findings.data_summary.survey.ties
    if ties and ties.timeline:
        return "A block of time stays in one split, and is the intervals' unit."
    if ties and ties.grouped_by:
        return "A group stays in one split, and is the intervals' unit."
    return (
        "The splits and intervals assume independent examples, apart from copies. If several come "
        "from one part, patient or session, the errors are too low: name that with --group."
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
