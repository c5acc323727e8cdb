"""A method's results across the folds, and two of them side by side."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from lit_pretrain.study.analysis.results import Result
from lit_pretrain.study.analysis.statistics import Interval, Losses

Judge = Callable[[list[Losses]], Interval]
UNKNOWN = Interval(math.nan, math.inf)


@dataclass(frozen=True, eq=False)
class Arm:
    """One method on one network at one budget, across the folds and tasks.

    Attributes:
        name: The method, with the network if the method ran on several.
        treated: Whether it learns from unlabelled data or, in a transfer study, from the source.
        outside: Whether it starts from outside weights.
        dropped: Whether it was given up as hopeless, and so lacks the later folds.
        judge: Gives the interval of some runs, as the study's design calls for.
    """

    name: str
    method: str
    network: str
    labels: int
    treated: bool
    outside: bool
    dropped: bool
    results: list[Result]
    judge: Judge

    @property
    def finished(self) -> list[Result]:
        return [result for result in self.results if result.failure is None]

    @property
    def failed(self) -> int:
        return len(self.results) - len(self.finished)

    @property
    def can_be_stored(self) -> bool:
        return all(result.can_be_stored for result in self.finished)

    @property
    def is_control(self) -> bool:
        return not (self.treated or self.outside)

    @property
    def val_error(self) -> float:
        return fmean(result.val_error for result in self.finished) if self.finished else math.nan

    @cached_property
    def test_error(self) -> Interval:
        return self.error_over(self.finished)

    def error_over(self, results: list[Result]) -> Interval:
        runs = [
            (result.units, result.losses.astype(float))
            for result in results
            if result.units is not None and result.losses is not None
        ]
        return self.judge(runs) if runs else UNKNOWN


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two arms, paired by task and fold. A pair in which either failed is left out of `gain`."""

    arm: Arm
    control: Arm

    @cached_property
    def tried(self) -> list[tuple[Result, Result]]:
        theirs = {result.run: result for result in self.control.results}
        return [(ours, theirs[ours.run]) for ours in self.arm.results if ours.run in theirs]

    @cached_property
    def pairs(self) -> list[tuple[Result, Result]]:
        return [pair for pair in self.tried if not any(result.failure for result in pair)]

    @property
    def lost(self) -> int:
        return len(self.tried) - len(self.pairs)

    @property
    def errors(self) -> tuple[float, float]:
        """The arm's and the control's mean test error, over those pairs."""
        ours, theirs = ([pair[side] for pair in self.pairs] for side in (0, 1))
        return self.arm.error_over(ours).mean, self.arm.error_over(theirs).mean

    @cached_property
    def gain(self) -> Interval:
        """The control's test error less the arm's."""
        runs = [
            (ours.units, theirs.losses.astype(float) - ours.losses)
            for ours, theirs in self.pairs
            if ours.units is not None and ours.losses is not None and theirs.losses is not None
        ]
        return self.arm.judge(runs) if runs else UNKNOWN
