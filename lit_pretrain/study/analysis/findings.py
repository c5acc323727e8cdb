"""From results to comparisons. Every choice here is made on validation error."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import fmean

import torch

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Split
from lit_pretrain.study.analysis.results import Result, table
from lit_pretrain.study.analysis.statistics import Interval, Losses, interval
from lit_pretrain.study.planning.graph import Graph


@dataclass(frozen=True, eq=False)
class Arm:
    """One method on one network at one budget, across the folds and tasks.

    Attributes:
        name: The method, with the network if the method ran on several.
        treated: Whether it has what the study is about: unlabelled data or outside weights or,
            in a transfer study, the source domain. If not, it is a control or a rival.
        judge: Gives the interval of some runs, as the study's design calls for.
    """

    name: str
    method: str
    network: str
    labels: int
    treated: bool
    results: list[Result]
    judge: Callable[[list[Losses]], Interval]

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
            (result.units, result.losses.astype(float))
            for result in self.results
            if result.units is not None and result.losses is not None
        ]
        return self.judge(runs) if runs else Interval(math.nan, math.inf)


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
            (ours.units, theirs.losses.astype(float) - ours.losses)
            for ours, theirs in self.pairs
            if ours.units is not None and ours.losses is not None and theirs.losses is not None
        ]
        return self.arm.judge(runs) if runs else Interval(math.nan, math.inf)


class Findings:
    """All that the verdict, the table and the report say."""

    def __init__(self, graph: Graph, results: list[Result]) -> None:
        self.graph, self.design, self.results = graph, graph.design, results
        self.table = table(results)
        self.budgets = list(self.design.budgets)
        self.failures = [result for result in results if result.failure]
        self.is_transfer = self.design.transitions is not None or any(
            stage.config.sources.is_treatment(about_transfer=True)
            for stage in graph.stages.values()
        )
        self.cross_validated = self.design.data.cross_validates
        self.data_summary = graph.data_summary
        self._judge = partial(
            interval, cross_validated=self.cross_validated, fewest=self.fewest_units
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
        """The mean size of each split, over the tasks."""
        stages = {cell.task: cell.candidates[cell.labels] for cell in self.graph.cells}
        data = [self.graph.bank.get(task, stage.draw) for task, stage in stages.items()]
        names: tuple[Split, ...] = ("train", "val", "test")
        return {name: round(fmean(len(module.split(name)) for module in data)) for name in names}

    def data_of(self, result: Result) -> DataModule:
        return self.graph.bank.get(result.stage.task, result.stage.draw)

    def best_arm(self, labels: int, treated: bool | None = None) -> Arm | None:
        """Of ours, the arm with the lowest mean validation error."""
        return _lowest(self._ours(labels, treated))

    def best_result(self) -> Result | None:
        """The fold that validates best, of the best arm at the largest budget."""
        arm = self.best_arm(self.budgets[-1])
        return None if arm is None else min(arm.finished, key=lambda result: result.val_error)

    @cached_property
    def winner(self) -> Arm | None:
        """Our best at the largest budget, as it may fairly be tested."""
        return self._chosen(self._ours(self.budgets[-1], None))

    @property
    def standing_results(self) -> list[Result]:
        """Those whose test predictions stand for the model in `best/`, with no example twice."""
        results = (
            self.winner.finished if self.winner and self.cross_validated else [self.best_result()]
        )
        return [result for result in results if result and result.guesses is not None]

    @cached_property
    def headlines(self) -> list[Comparison]:
        """At each budget, the best treated arm against the best control."""
        best = [[self._chosen(self._ours(n, kind)) for kind in (True, False)] for n in self.budgets]
        return [Comparison(arm, control) for arm, control in best if arm and control]

    @cached_property
    def against_rival(self) -> Comparison | None:
        largest = (arm for arm in self.arms if arm.labels == self.budgets[-1])
        rival = self._chosen([arm for arm in largest if self.design.is_rival(arm.method)])
        return Comparison(self.winner, rival) if self.winner and rival else None

    @cached_property
    def against_baseline(self) -> Comparison | None:
        """The baseline always answers with the training labels' commonest class, or their mean."""

        def constant(result: Result) -> Result:
            data = self.data_of(result)
            known, test = data.parts.pool.labels, data.split("test").labels
            answer = known.mean() if data.dataset.regression else known.bincount().argmax()
            guesses = answer.expand(len(test))
            losses = metrics.losses(data.metric, guesses, test, data.reference_labels).numpy()
            return replace(result, losses=losses, guesses=guesses.numpy())

        if self.design.transitions or not self.winner or not self.standing_results:
            return None
        results = list(map(constant, self.winner.results))
        return Comparison(self.winner, replace(self.winner, name="baseline", results=results))

    def _ours(self, labels: int, treated: bool | None) -> list[Arm]:
        arms = (arm for arm in self.arms if not self.design.is_rival(arm.method))
        return [arm for arm in arms if arm.labels == labels and treated in (None, arm.treated)]

    def _chosen(self, arms: list[Arm]) -> Arm | None:
        """In cross-validation each fold chooses alone, as the others validate on its test set."""
        if (best := _lowest(arms)) is None or not self.cross_validated:
            return best
        picks = [
            min(fold, key=lambda pick: math.inf if pick[1].failure else pick[1].val_error)
            for fold in zip(*([(arm.name, r) for r in arm.results] for arm in arms), strict=True)
        ]
        names = [name for name, _ in Counter(name for name, _ in picks).most_common()]
        name = " or ".join(names) + (" by fold" if len(names) > 1 else "")
        return replace(best, name=name, results=[result for _, result in picks])

    @cached_property
    def fewest_units(self) -> float:
        """A balanced error is as uncertain as if every class were as rare as the rarest."""
        data = self.design.data
        if data.metric != "balanced_error":
            return math.inf
        tested = data.dataset.pool if self.cross_validated else data.dataset.test
        counts = torch.stack([tested.labels, data.units_of(tested)]).unique(dim=1)[0].bincount()
        return float(counts[counts > 0].min() * counts.count_nonzero())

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
        own_network = any(
            self.design.methods[a.method].network or not a.network for a in (arm, control)
        )
        return asked and (arm.network == control.network or own_network)

    def _are_twins(self, arm: Arm, control: Arm) -> bool:
        ours, theirs = (
            [spec for spec in self.design.methods[a.method].stages if spec.finetune or spec.probe]
            for a in (arm, control)
        )
        alike = arm.network == control.network and ours == theirs
        return alike and arm.treated and not control.treated

    def _arm(self, method: str, network: str, labels: int, results: list[Result]) -> Arm:
        sources = (stage.config.sources for stage in results[0].stage.lineage())
        treated = any(own.is_treatment(self.is_transfer) for own in sources)
        name = method if len(self.design.networks_of(method)) == 1 else f"{method} ({network})"
        return Arm(name, method, network, labels, treated, results, self._judge)


def _lowest(arms: list[Arm]) -> Arm | None:
    """A treated arm can't win on the folds that it survived, and a control isn't passed over."""
    usable = [arm for arm in arms if arm.finished]
    return min(usable, key=lambda a: (a.failed if a.treated else 0, a.val_error), default=None)
