"""From results to comparisons. Every choice here is made on validation error."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from lit_pretrain.study.graph import Graph
from lit_pretrain.study.procedures import FOREIGN_SPLITS
from lit_pretrain.study.results import Result, table
from lit_pretrain.study.statistics import Interval, interval


@dataclass(frozen=True, eq=False)
class Arm:
    """One method on one network at one budget, across the folds and tasks.

    Attributes:
        name: The method, with the network if the method ran on several.
        treated: Whether it has what the study is about: pretraining or, in a transfer study,
            the source domain. If not, it is a control.
    """

    name: str
    method: str
    network: str
    labels: int
    treated: bool
    results: list[Result]

    @property
    def finished(self) -> list[Result]:
        return [result for result in self.results if result.failure is None]

    @property
    def failed(self) -> int:
        return len(self.results) - len(self.finished)

    @property
    def val_error(self) -> float:
        return fmean(result.val_error for result in self.finished) if self.finished else math.nan

    @cached_property
    def test_error(self) -> Interval:
        runs = [
            (result.test_rows, result.mistakes.astype(float))
            for result in self.results
            if result.test_rows is not None and result.mistakes is not None
        ]
        return interval(runs) if runs else Interval(math.nan, math.inf)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two arms, paired by task and fold. A pair in which either failed is left out of `gain`."""

    arm: Arm
    control: Arm

    @cached_property
    def pairs(self) -> list[tuple[Result, Result]]:
        both = zip(self.arm.results, self.control.results, strict=True)
        return [(ours, theirs) for ours, theirs in both if not (ours.failure or theirs.failure)]

    @property
    def errors(self) -> tuple[float, float]:
        """The arm's and the control's mean test error, over those pairs."""
        if not self.pairs:
            return math.nan, math.nan
        ours, theirs = zip(*self.pairs, strict=True)
        return fmean(r.test_error for r in ours), fmean(r.test_error for r in theirs)

    @cached_property
    def gain(self) -> Interval:
        """The control's test error less the arm's."""
        runs = [
            (ours.test_rows, theirs.mistakes.astype(float) - ours.mistakes)
            for ours, theirs in self.pairs
            if ours.test_rows is not None
            and ours.mistakes is not None
            and theirs.mistakes is not None
        ]
        return interval(runs) if runs else Interval(math.nan, math.inf)


class Findings:
    """All that the verdict, the table and the report say."""

    def __init__(self, graph: Graph, results: list[Result]) -> None:
        self.graph, self.design, self.results = graph, graph.design, results
        self.table = table(results)
        self.budgets = list(self.design.budgets)
        self.failures = [result for result in results if result.failure]
        self.is_transfer = self.design.transitions is not None or any(
            node.procedure.split in FOREIGN_SPLITS for node in graph.nodes.values()
        )
        grouped: dict[tuple[str, str, int], list[Result]] = defaultdict(list)
        for result in results:
            grouped[result.cell.method, result.cell.network, result.cell.labels].append(result)
        self.arms = [self._arm(*key, group) for key, group in grouped.items()]

    @property
    def subject(self) -> str:
        return "Transfer" if self.is_transfer else "Pretraining"

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The mean size of the validation and the test set, over the tasks."""
        nodes = {cell.task: cell.candidates[cell.labels] for cell in self.graph.cells}
        data = [self.graph.bank.get(task, node.draw) for task, node in nodes.items()]
        return {
            "val": round(fmean(len(module.split("val")) for module in data)),
            "test": round(fmean(len(module.split("test")) for module in data)),
        }

    def best_arm(self, labels: int, treated: bool | None = None) -> Arm | None:
        """The arm with the lowest validation error. Failed runs never count for the treatment.

        A treated arm can't win on the folds that it survived, and a control isn't passed over.
        """
        arms = [a for a in self.arms if a.labels == labels and treated in (None, a.treated)]
        usable = [arm for arm in arms if arm.finished]
        return min(usable, key=lambda a: (a.failed if a.treated else 0, a.val_error), default=None)

    def best_result(self) -> Result | None:
        """The fold that validates best, of the best arm at the largest budget."""
        arm = self.best_arm(self.budgets[-1])
        return None if arm is None else min(arm.finished, key=lambda result: result.val_error)

    @cached_property
    def headlines(self) -> list[Comparison]:
        """At each budget, the best treated arm against the best control."""
        best = [(self.best_arm(n, True), self.best_arm(n, False)) for n in self.budgets]
        return [Comparison(arm, control) for arm, control in best if arm and control]

    @cached_property
    def effects(self) -> list[Comparison]:
        """Arms that differ only in their starting weights, and the config's own contrasts."""
        return [
            Comparison(arm, control)
            for arm in self.arms
            for control in self.arms
            if arm.labels == control.labels
            and (self._are_twins(arm, control) or self.are_contrasted(arm, control))
        ]

    def are_contrasted(self, arm: Arm, control: Arm) -> bool:
        """Whether the config asks for this pair. A method with one network meets all others."""
        asked = (arm.method, control.method) in map(tuple, self.design.contrasts or ())
        own_network = any(self.design.methods[a.method].network for a in (arm, control))
        return asked and (arm.network == control.network or own_network)

    def _are_twins(self, arm: Arm, control: Arm) -> bool:
        ours, theirs = (
            [step for step in self.design.methods[a.method].stages if step.finetune or step.probe]
            for a in (arm, control)
        )
        alike = arm.network == control.network and ours == theirs
        return alike and arm.treated and not control.treated

    def _arm(self, method: str, network: str, labels: int, results: list[Result]) -> Arm:
        splits = [step.pretrain for step in self.design.methods[method].stages if step.pretrain]
        treated = any(s in FOREIGN_SPLITS for s in splits) if self.is_transfer else bool(splits)
        name = method if len(self.design.networks_of(method)) == 1 else f"{method} ({network})"
        return Arm(name, method, network, labels, treated, results)
