"""Which of some arms is the best. Test data that the user gave has no say in it."""

from dataclasses import replace

import numpy as np
import torch

from lit_pretrain.datamodules import Files, Split
from lit_pretrain.study.analysis.arms import Arm
from lit_pretrain.study.analysis.choice import HeldOut, shares_without_each
from lit_pretrain.study.analysis.results import Result
from lit_pretrain.study.analysis.statistics import Values, over_units
from lit_pretrain.study.planning.graph import Graph

# A method is hopeless when it trails by this many times the margin of a 95% interval.
HOPELESS_MARGINS = 1.25


class Selection:
    """A user's own files are judged by all folds' held-out answers, and others by validation."""

    def __init__(self, graph: Graph) -> None:
        self.bank, data = graph.bank, graph.design.data
        self.joins_folds = isinstance(data, Files) and graph.design.transitions is None
        self.split: Split = "test" if self.joins_folds and data.cross_validates else "val"

    def best(self, arms: list[Arm]) -> Arm | None:
        """With its own results."""
        if len(arms := _eligible(arms)) < 2 or not self.joins_folds:
            return min(arms, key=lambda arm: arm.val_error, default=None)
        runs = _shared_runs(arms)
        return arms[int(self._costs(arms, runs)[0].sum(1).argmin())] if runs else arms[0]

    def fairly_tested(self, arms: list[Arm]) -> Arm | None:
        """The same. If the examples that chose it test it too, its losses allow for that."""
        if self.split == "val" or not (arms := _eligible(arms)) or not (runs := _shared_runs(arms)):
            return self.best(arms)
        costs, units = self._costs(arms, runs)
        best, shares = arms[int(costs.sum(1).argmin())], shares_without_each(costs, units)
        losses = np.stack([np.concatenate([r.losses for r in _of(arm, runs)]) for arm in arms])
        mixed, own = (shares * losses).sum(0), _of(best, runs)
        ends = np.cumsum([np.size(result.losses) for result in own])  # type: ignore[arg-type]
        fair = [
            replace(r, losses=part) for r, part in zip(own, np.split(mixed, ends), strict=False)
        ]
        return replace(best, results=[*fair, *(r for r in best.results if r.failure)])

    def hopeless(self, arms: list[Arm]) -> list[Arm]:
        """Those that are clearly behind the best of them."""
        if len(arms := _eligible(arms)) < 2 or not (runs := _shared_runs(arms)):
            return []
        costs, units = self._costs(arms, runs)
        gaps = (over_units(units, own - costs[costs.sum(1).argmin()]) for own in costs)
        pairs = zip(arms, gaps, strict=True)
        return [arm for arm, gap in pairs if gap.mean > HOPELESS_MARGINS * gap.margin]

    def _costs(self, arms: list[Arm], runs: set[object]) -> tuple[Values, np.ndarray]:
        """(arms, examples), and each example's unit."""
        data = [self.bank.get(r.stage.task, r.stage.draw) for r in _of(arms[0], runs)]
        held = HeldOut(
            data[0].metric,
            torch.cat([own.split(self.split).labels for own in data]),
            torch.cat([own.units_of(own.split(self.split)) for own in data]).numpy(),
        )
        scores = (torch.cat([r.scores[self.split] for r in _of(arm, runs)]) for arm in arms)
        return np.stack(list(map(held.costs, scores))), held.units


def _eligible(arms: list[Arm]) -> list[Arm]:
    """A treatment can't win on the folds that it survived, and a control can, if they are most."""
    usable = [arm for arm in arms if arm.finished]
    faults = [
        (arm.dropped, 0 if arm.is_control and arm.failed < len(arm.finished) else arm.failed)
        for arm in usable
    ]
    return [arm for arm, own in zip(usable, faults, strict=True) if own == min(faults)]


def _shared_runs(arms: list[Arm]) -> set[object]:
    return set[object].intersection(*({result.run for result in arm.finished} for arm in arms))


def _of(arm: Arm, runs: set[object]) -> list[Result]:
    return [result for result in arm.results if result.run in runs]
