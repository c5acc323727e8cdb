"""The tables that every report has, as text that is ready to show."""

import math
from dataclasses import dataclass

from lit_pretrain.modules import PropagatedProbe, RidgeProbe
from lit_pretrain.study.analysis import verdict
from lit_pretrain.study.analysis.arms import Arm, Comparison
from lit_pretrain.study.analysis.findings import Findings, Question
from lit_pretrain.study.design.schema import Design, StageSpec
from lit_pretrain.wording import counted

MOST_BUDGETS_ACROSS = 4
SPLITS = {
    "unlabelled": "the unlabelled data",
    "train": "the labelled examples' inputs",
    "increment": "the labelled examples' inputs, increment by increment",
    "source": "the source domain",
    "mixed": "source and target mixed",
}


@dataclass(frozen=True)
class Entry:
    """A table's cell.

    Attributes:
        notes: Smaller lines under the text.
        merit: From −1, shaded red, to 1, shaded green.
    """

    text: str
    notes: tuple[str, ...] = ()
    merit: float = 0.0


@dataclass(frozen=True)
class Table:
    """Every row has the same columns, in the same order."""

    corner: str
    rows: dict[str, dict[str, Entry]]


def verdict_table(findings: Findings, question: Question) -> Table:
    def method(arm: Arm) -> Entry:
        return Entry(f"{arm.test_error.mean:.2%}", (arm.name,))

    def row(comparison: Comparison | None) -> dict[str, Entry]:
        columns = ("Verdict", "Gain in points", f"Best with {question.subject}", "Best control")
        if comparison is None:
            return dict.fromkeys(columns, Entry("–")) | {"Verdict": Entry("no verdict")}
        entries = (
            Entry(comparison.gain.verdict, merit=_merit(comparison)),
            Entry(_points(comparison), _lost_pairs(comparison)),
            method(comparison.arm),
            method(comparison.control),
        )
        return dict(zip(columns, entries, strict=True))

    headlines = {comparison.arm.labels: comparison for comparison in question.comparisons}
    return Table("Labels", {f"{n:,}": row(headlines.get(n)) for n in findings.budgets})


def error_tables(findings: Findings) -> dict[str, Table]:
    """By topology."""

    def entry(arm: Arm) -> Entry:
        notes = (f"validation {100 * arm.val_error:.2f}",) if arm.val_error >= 0 else ()
        return Entry(verdict.error_cell(arm), notes)

    return {
        topology: _by_budget("Method", {(arm.method, arm.labels): entry(arm) for arm in arms})
        for topology, arms in arms_by_topology(findings).items()
    }


def effect_tables(findings: Findings) -> dict[str, Table]:
    """By topology, for those that have an effect to show."""

    def entry(effect: Comparison) -> Entry:
        notes = (effect.gain.verdict,) if effect.pairs else ()
        return Entry(_points(effect), notes + _lost_pairs(effect), _merit(effect))

    tables = {}
    for topology, arms in arms_by_topology(findings).items():
        entries = {
            (f"{effect.arm.method} against {effect.control.method}", effect.arm.labels): entry(
                effect
            )
            for effect in findings.effects
            if effect.arm in arms and effect.control in arms
        }
        if entries:
            tables[topology] = _by_budget("Comparison", entries)
    return tables


def arms_by_topology(findings: Findings) -> dict[str, list[Arm]]:
    """A method with a network of its own is listed under every topology."""
    own = {
        name
        for name, method in findings.design.methods.items()
        if method.network or findings.design.is_rival(name)
    }
    topologies = dict.fromkeys(arm.network for arm in findings.arms if arm.method not in own)
    return {
        topology: [arm for arm in findings.arms if arm.network == topology or arm.method in own]
        for topology in topologies or [""]
    }


def failed_pairs(number: int) -> tuple[str, ...]:
    """The notes of an entry that leaves out so many pairs."""
    return (f"{counted(number, 'pair')} failed",) if number else ()


def describe(spec: StageSpec, design: Design) -> str:
    if spec.rival:
        return f"Fit {type(spec.rival).__name__}, with the settings that do best on held-out labels"
    if spec.pretrain:
        return f"Pretrain on {SPLITS[spec.pretrain]}"
    if spec.reinitialise is not None:
        return f"Reinitialise {', '.join(spec.reinitialise) or 'nothing'}"
    name = spec.finetune or spec.probe or ""
    recipe = design.recipes[name]
    if isinstance(recipe.model, RidgeProbe):
        spread = ", and again with labels spread to similar unlabelled examples"
        spread *= isinstance(recipe.model, PropagatedProbe)
        return f"Fit a linear head to frozen features by ridge regression{spread}"
    action = "Train all weights" if spec.finetune else "Train a head on frozen features"
    lengths = [counted(n, u) for n, u in ((recipe.steps, "update"), (recipe.epochs, "epoch")) if n]
    length = f"the longer of {' and '.join(lengths)}" if len(lengths) > 1 else lengths[0]
    each = " of each increment" if recipe.model.training_split == "increment" else ""
    return f"{action} by recipe {name}: {length}{each}, in batches of {recipe.batch_size:,}"


def _by_budget(corner: str, entries: dict[tuple[str, int], Entry]) -> Table:
    """Budgets run across if they are few, and down if not."""
    names = dict.fromkeys(name for name, _ in entries)
    budgets = sorted({labels for _, labels in entries})
    if len(budgets) <= MOST_BUDGETS_ACROSS:
        rows = {name: {f"{n:,} labels": entries[name, n] for n in budgets} for name in names}
        return Table(corner, rows)
    return Table("Labels", {f"{n:,}": {name: entries[name, n] for name in names} for n in budgets})


def _points(comparison: Comparison) -> str:
    gain = comparison.gain
    margin = f" ± {100 * gain.margin:.2f}" if math.isfinite(gain.margin) else ""
    return f"{100 * gain.mean:+.2f}{margin}" if comparison.pairs else "failed"


def _lost_pairs(comparison: Comparison) -> tuple[str, ...]:
    return failed_pairs(comparison.lost)


def _merit(comparison: Comparison) -> float:
    return {"helped": 0.6, "hurt": -0.6}.get(comparison.gain.verdict, 0.0)
