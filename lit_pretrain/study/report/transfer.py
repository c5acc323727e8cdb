"""The part of a report that only a study of transitions has."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.statistics import Interval
from lit_pretrain.study.report import transfer_tables as white
from lit_pretrain.study.report.charts import Chart, improvement_chart
from lit_pretrain.study.report.tables import Entry, Table, failed_pairs

FAILED = Entry("failed")


@dataclass(frozen=True, eq=False)
class Contrast:
    """A method against its control, transition by transition."""

    results: pd.DataFrame
    method: str
    control: str

    @property
    def budget(self) -> int:
        return white.nearest_budget(self.results)

    def share_improved(self) -> Table:
        def entry(share: float, failed: int) -> Entry:
            if math.isnan(share):
                return FAILED
            return Entry(f"{share:.0%}", failed_pairs(failed), merit=2 * share - 1)

        return _table("Labels", entry, *self._frames(white.share_improved, white.failed_pairs))

    def mean_improvement(self) -> Table:
        def entry(mean: float, deviation: float, failed: int, unbounded: int) -> Entry:
            notes = failed_pairs(failed) + ((f"{unbounded} at −∞ left out",) if unbounded else ())
            if math.isnan(mean):
                return Entry("–", notes) if unbounded else FAILED
            spread = "" if math.isnan(deviation) else f" ({deviation:.1%})"
            return Entry(f"{mean:+.1%}{spread}", notes, _merit(mean))

        frames = self._frames(
            white.mean_improvement,
            white.improvement_deviation,
            white.failed_pairs,
            white.unbounded_losses,
        )
        return _table("Labels", entry, *frames)

    def chart(self) -> Chart | None:
        means, deviations = self._frames(white.mean_improvement, white.improvement_deviation)
        points = {name: list(map(Interval, means[name], deviations[name])) for name in means}
        return improvement_chart(list(means.index), points)

    def by_transition(self) -> Table:
        def entry(improvement: float) -> Entry:
            text = f"{improvement:+.1%}" if math.isfinite(improvement) else "−∞"
            return FAILED if math.isnan(improvement) else Entry(text, merit=_merit(improvement))

        return _table("Transition", entry, *self._frames(white.improvement_by_transition))

    def extremes(self) -> Table:
        def entry(best: str, worst: str) -> Entry:
            return FAILED if pd.isna(best) else Entry(f"best {best}", (f"worst {worst}",))

        frames = self._frames(white.best_transitions, white.worst_transitions)
        return _table("Labels", entry, *frames)

    def _frames(
        self, *tables: Callable[[pd.DataFrame, str, str], pd.DataFrame]
    ) -> list[pd.DataFrame]:
        return [table(self.results, self.method, self.control) for table in tables]


def contrasts(findings: Findings) -> list[Contrast]:
    """The config's pairs that ran, or else the first treated method and its first control."""
    ran = {arm.method for arm in findings.arms}
    pairs = [(a, b) for a, b in findings.design.contrasts or () if {a, b} <= ran]
    treated = next((arm for arm in findings.arms if arm.treated), None)
    twins = [effect.control for effect in findings.effects if effect.arm is treated]
    controls = twins + [arm for arm in findings.arms if not arm.treated]
    if not pairs and treated and controls:
        pairs = [(treated.method, controls[0].method)]
    return [Contrast(findings.table, *pair) for pair in dict.fromkeys(pairs)]


def generalisation_table(findings: Findings) -> Table:
    rows = {
        method: {
            "Test ≤ training error": Entry(f"{share:.1%}") if finished else FAILED,
            "Finished runs": Entry(f"{finished:,}"),
            "Failed runs": Entry(f"{failed:,}"),
        }
        for method, share, finished, failed in white.generalisation(findings.table).itertuples()
    }
    return Table("Method", rows)


def _table(corner: str, entry: Callable[..., Entry], *frames: pd.DataFrame) -> Table:
    """Each entry is made from the values that the frames have in its place."""

    def row(key: Any) -> dict[str, Entry]:
        return {name: entry(*(frame.at[key, name] for frame in frames)) for name in frames[0]}

    keys = frames[0].index
    return Table(corner, {key if isinstance(key, str) else f"{key:,}": row(key) for key in keys})


def _merit(improvement: float) -> float:
    """Fully shaded at half the control's error."""
    return max(-1.0, min(2 * improvement, 1.0))
