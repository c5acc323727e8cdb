"""What a study opens with: which model to use, the error to expect, and what guessing gives."""

from collections import Counter
from collections.abc import Iterator

import torch

from lit_pretrain.datamodules import Files
from lit_pretrain.study.analysis import estimate
from lit_pretrain.study.analysis.answers import tested
from lit_pretrain.study.analysis.calibration import COVERAGE, calibration_of
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.statistics import CONFIDENCE
from lit_pretrain.wording import counted, listed

NAMES = {"error": "error", "balanced_error": "balanced error", "squared_error": "error (1 − R²)"}


def answer(findings: Findings) -> str | None:
    """None for a study that hands back no model."""
    expected, arm = estimate.of_best(findings), findings.best_arm
    if expected is None or arm is None:
        return None
    data = findings.design.data
    refit = findings.refit and findings.data_of(findings.refit)
    count = f"all {refit.label_count:,}" if refit else f"{arm.labels:,}"
    opening = (
        f"Use best/, which is {arm.name}, trained on {count} labels. On new examples like these, "
        f"expect {expected.error:.1%} {NAMES[data.metric]} ({CONFIDENCE:.0%} interval: "
        f"{expected.low:.1%} to {expected.high:.1%})."
    )
    more = *_fewer_labels(findings), *_guessing(findings, expected), *_in_its_own_units(findings)
    return " ".join([opening, *more])


def caveats(findings: Findings) -> list[str]:
    """What the answer leaves out."""
    return [*_picked(findings), *_untestable(findings), *_unstorable(findings)]


def choices(findings: Findings) -> str | None:
    """What the best model settled for itself."""
    best = findings.refit or findings.best_result()
    return f"best/ uses {'; '.join(best.choices)}." if best and best.choices else None


def _in_its_own_units(findings: Findings) -> Iterator[str]:
    if margins := sorted(
        {f"{margin:.3g}" for _, margin in calibration_of(findings).margins}, key=float
    ):
        reach = " to ".join(margins)
        yield f"{COVERAGE:.0%} of the model's answers should be off by less than {reach}."


def _fewer_labels(findings: Findings) -> Iterator[str]:
    """The estimate allows for one fold's worth of further labels, and for no more."""
    budget = findings.budgets[-1]
    if findings.cross_validated and budget < findings.design.mean_labels("pool"):
        yield (
            f"That was measured with {budget:,} labels, so best/ may well be far better. For its "
            "own error, add pool to --labels."
        )


def _guessing(findings: Findings, expected: estimate.Estimate) -> Iterator[str]:
    if (comparison := findings.against_baseline) is None:
        return
    data, baseline = findings.design.data, comparison.errors[1]
    guess = "Always answering with the mean"
    if not data.dataset.regression:
        counts, guess = data.dataset.pool.labels.bincount(), "Always guessing one class"
        if data.metric != "balanced_error" and counts.min() < counts.max():
            guess = f"Always guessing the commonest class, {data.classes[int(counts.argmax())]},"
    yield f"{guess} has {baseline:.1%}."
    if expected.high >= baseline:
        yield "The model isn't clearly better than that."


def _picked(findings: Findings) -> Iterator[str]:
    if findings.design.transitions or findings.standing is None:
        return
    answers, are_fair = tested(findings), estimate.fair_tests(findings)
    count, picked = int(answers.are_typical.sum()), int((~answers.are_typical).sum())
    if not picked:
        return
    if are_fair.all():
        yield (
            f"That error may be far off, since suggest picked {picked:,} of the {len(answers):,} "
            "labels, and those are no fair sample. For a true one, label more at random: suggest "
            "--random 1."
        )
        return
    yield (
        f"That error was measured on only {counted(count, 'label')}. The other {picked:,} were "
        "picked by suggest, and are no fair sample. They are trained on, and count in the "
        "comparisons below, whose errors may therefore be higher or lower."
    )
    if len(lacking := answers.labels[~answers.are_typical & torch.tensor(are_fair)].unique()):
        names = listed([findings.design.data.classes[label] for label in lacking])
        yield f"Those {count:,} have no example of {names}, so the picked ones stand in there."


def _untestable(findings: Findings) -> Iterator[str]:
    data = findings.design.data
    if not isinstance(data, Files) or data.dataset.regression or findings.standing is None:
        return
    tested: Counter[int] = Counter()
    for result in findings.standing.finished:
        tested.update(findings.data_of(result).split("test").labels.tolist())
    if names := [name for label, name in enumerate(data.classes) if not tested[label]]:
        why = (
            "a test takes a second labelled example"
            + ", which shares no group with the first" * data.has_groups
            if data.cross_validates
            else "the test data has no such example"
        )
        yield (
            f"The error on {listed(names)} can't be estimated, and is in no figure here: {why}. "
            "The model is trained on every class."
        )


def _unstorable(findings: Findings) -> Iterator[str]:
    winner = findings.selection.best(findings.arms_at(findings.budgets[-1]))
    if winner and not winner.can_be_stored:
        rest = "best/ is the best that can" if findings.best_arm else "there is no best/"
        yield (
            f"{winner.name} won, with {winner.test_error.mean:.1%} test error, but can't be stored "
            f"as tensors and plain data. So {rest}."
        )
