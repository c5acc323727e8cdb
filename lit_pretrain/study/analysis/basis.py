"""What a study's figures rest on, in words."""

from collections.abc import Iterator

import numpy as np

from lit_pretrain import metrics
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.statistics import CONFIDENCE
from lit_pretrain.wording import counted, listed


def basis(findings: Findings) -> str:
    return " ".join(_grounds(findings))


def _grounds(findings: Findings) -> Iterator[str]:
    design = findings.design
    if design.data.metric != "error" or findings.data_summary:
        yield f"The error is {metrics.MEANINGS[design.data.metric]}."
    yield _cross_validation(findings) if findings.cross_validated else _repeats(findings)
    yield (
        f"Each {CONFIDENCE:.0%} interval stands alone, and allows for the spread between runs and "
        "the finite test set."
    )
    if findings.data_summary:
        yield _units(findings)
        yield from _floor(findings)
    if dropped := list(dict.fromkeys(arm.method for arm in findings.arms if arm.dropped)):
        yield (
            f"Dropped after {design.drop_after} folds, as clearly behind another method with the "
            f"same ingredients: {listed(dropped)}."
        )
    if findings.failures:
        yield f"{len(findings.failures):,} of the runs failed, and are in no average."
    stages = findings.graph.stages.values()
    if any(
        stage.parent and stage.parent.draw.fold != stage.draw.fold and not stage.is_refit
        for stage in stages
    ):
        yield "Folds share a pretraining, whose own luck the intervals leave out."
    if "all" in design.labels:
        yield "With all labels, each model then trained again, on the validation examples too."


def _cross_validation(findings: Findings) -> str:
    design, sizes = findings.design, findings.sizes
    tested = design.data.reference_labels
    assert tested is not None
    stopping = f", and gives about {sizes['val']:,} to validation" if sizes["val"] else ""
    return (
        f"Each of {len(tested):,} labels is tested once, in one of {design.folds} folds. Each "
        f"fold trains on about {sizes['train']:,}{stopping}. Those tests also choose the best "
        "method. The error to expect of best/ allows for that luck, and for its having all the "
        "labels. A verdict allows for the luck only where that makes it more cautious."
    )


def _repeats(findings: Findings) -> str:
    design, sizes = findings.design, findings.sizes
    fewest, *_, most = sorted([design.folds_at(budget) for budget in design.labels] * 2)
    folds = f"{fewest} to {most} folds" if fewest < most else counted(most, "fold")
    tasks = len({cell.task for cell in findings.graph.cells})
    about, runs = ("about ", f" of {tasks} transitions") if tasks > 1 else ("", "")
    if findings.refit:
        return (
            f"Each fold trains on about {sizes['train']:,} labels, and validates on about "
            f"{sizes['val']:,} others. Validation alone chooses the best methods. The table and "
            f"the verdicts average {folds} on the {sizes['test']:,} test examples. best/ was then "
            "trained on all labels and tested once, so its error may differ from theirs."
        )
    return (
        f"Besides the training labels, {about}{sizes['val']:,} labels went to validation, which "
        f"alone decides stopping and the best methods. Test errors are on {about}{sizes['test']:,} "
        f"examples, averaged over {folds}{runs}."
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


def _floor(findings: Findings) -> Iterator[str]:
    """The rule of three, where it rather than the errors decides the table's intervals."""
    if not (arms := [arm for arm in findings.arms if arm.finished and not arm.dropped]):
        return
    units = np.concatenate([r.units for r in arms[0].finished if r.units is not None])
    count = min(len(np.unique(units)), findings.fewest_units)
    if min(arm.test_error.margin for arm in arms) <= 3 / count:
        yield (
            f"A test that is worth only {counted(round(count), 'independent example')} can miss "
            f"rare mistakes, so no interval in the table or the verdicts is under "
            f"± {300 / count:.2f}."
        )
