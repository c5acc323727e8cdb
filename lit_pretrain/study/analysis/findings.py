"""From results to comparisons."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import fmean

import torch

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Files, Split
from lit_pretrain.study.analysis.arms import Arm, Comparison
from lit_pretrain.study.analysis.results import Result, table
from lit_pretrain.study.analysis.selection import Selection
from lit_pretrain.study.analysis.statistics import interval
from lit_pretrain.study.planning.graph import Graph

OUTSIDE_WEIGHTS = "outside weights"


@dataclass(frozen=True)
class Question:
    """Whether something helped: at each budget, the best arm with it against the best without."""

    subject: str
    comparisons: list[Comparison]


class Findings:
    """All that the verdict, the table and the report say.

    Attributes:
        untried: Why a method couldn't start, by its name.
        refit: The model that was trained on all labels for `best/`, once there is one.
        curve: Its method's folds again, for each of some smaller shares of their labels.
    """

    def __init__(
        self, graph: Graph, results: list[Result], untried: Mapping[str, str] | None = None
    ) -> None:
        self.graph, self.design, self.results = graph, graph.design, results
        self.untried, self.table = dict(untried or {}), table(results)
        self.refit: Result | None = None
        self.curve: list[list[Result]] = []
        self.budgets = list(self.design.budgets)
        self.failures = [result for result in results if result.failure]
        self.is_transfer = self.design.transitions is not None or any(
            stage.config.sources.is_treatment(about_transfer=True)
            for stage in graph.stages.values()
        )
        self.cross_validated = self.design.data.cross_validates
        self.data_summary, self.selection = graph.data_summary, Selection(graph)
        self._judge = partial(
            interval, cross_validated=self.cross_validated, fewest=self.fewest_units
        )
        grouped: dict[tuple[str, str, int], list[Result]] = defaultdict(list)
        for result in results:
            grouped[result.cell.method, result.cell.network, result.cell.labels].append(result)
        self.arms = [self._arm(*key, group) for key, group in grouped.items()]

    @property
    def subject(self) -> str:
        """What a treated arm has."""
        return "transfer" if self.is_transfer else "unlabelled data"

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The mean size of each split at the largest budget, over the tasks and folds."""
        cells = (cell for cell in self.graph.cells if cell.labels == self.budgets[-1])
        stages = {(cell.task, cell.fold): cell.candidates[cell.labels] for cell in cells}
        data = [self.graph.bank.get(stage.task, stage.draw) for stage in stages.values()]
        names: tuple[Split, ...] = ("train", "val", "test")
        return {name: round(fmean(len(module.split(name)) for module in data)) for name in names}

    def data_of(self, result: Result) -> DataModule:
        return self.graph.bank.get(result.stage.task, result.stage.draw)

    def arms_at(self, labels: int) -> list[Arm]:
        return [arm for arm in self.arms if arm.labels == labels]

    @cached_property
    def storable(self) -> list[Arm]:
        """Those that could become `best/`. A refit must not fail, so nor must its folds."""
        largest = self.arms_at(self.budgets[-1])
        able = [arm for arm in largest if arm.can_be_stored]
        sound = [arm for arm in able if not (arm.failed or arm.dropped)]
        return sound if sound and self.selection.joins_folds else able

    @cached_property
    def best_arm(self) -> Arm | None:
        """The method of `best/`."""
        return self.selection.best(self.storable)

    def best_result(self) -> Result | None:
        """Its fold that validates best, or where all folds are judged together, its first."""
        finished = self.best_arm.finished if self.best_arm else []
        eligible = finished[:1] if self.selection.joins_folds else finished
        return min(eligible, key=lambda result: result.val_error, default=None)

    @cached_property
    def standing(self) -> Arm | None:
        """The test results that stand for the model in `best/`, with no example twice."""
        if self.cross_validated:
            return self.selection.fairly_tested(self.storable)
        result = self.refit or self.best_result()
        return replace(self.best_arm, results=[result]) if self.best_arm and result else None

    @cached_property
    def questions(self) -> list[Question]:
        """Those that the arms can answer."""
        found = [
            Question(subject, [own for labels in self.budgets if (own := compared(labels))])
            for subject, compared in (
                (OUTSIDE_WEIGHTS, self._outside_weights),
                (self.subject, self._treatment),
            )
        ]
        return [question for question in found if question.comparisons]

    @cached_property
    def against_rival(self) -> Comparison | None:
        arms, is_rival = self.arms_at(self.budgets[-1]), self.design.is_rival
        return self._compared(
            [arm for arm in arms if not is_rival(arm.method)],
            [arm for arm in arms if is_rival(arm.method)],
        )

    @cached_property
    def against_baseline(self) -> Comparison | None:
        """The baseline always answers with the labels' commonest class, or their mean."""

        def constant(result: Result) -> Result:
            data = self.data_of(result)
            known, test = data.dataset.pool.labels, data.split("test").labels
            answer = known.mean() if data.dataset.regression else known.bincount().argmax()
            guesses = answer.expand(len(test))
            losses = metrics.losses(data.metric, guesses, test, data.reference_labels).numpy()
            return replace(result, losses=losses, guesses=guesses.numpy())

        if self.design.transitions or (standing := self.standing) is None:
            return None
        results = list(map(constant, standing.finished))
        return Comparison(standing, replace(standing, name="baseline", results=results))

    @cached_property
    def fewest_units(self) -> float:
        """A balanced error is as uncertain as if every class were as rare as the rarest."""
        data = self.design.data
        if data.metric != "balanced_error":
            return math.inf
        tested = data.dataset.test
        if isinstance(data, Files) and data.cross_validates:
            tested = data.testable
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

    def _outside_weights(self, labels: int) -> Comparison | None:
        arms = self.arms_at(labels)
        return self._compared([a for a in arms if a.outside], [a for a in arms if not a.outside])

    def _treatment(self, labels: int) -> Comparison | None:
        """A control is a network that, like the treatment, has outside weights or lacks them.

        Against a backbone or a forest, any gap would be put down to the wrong cause.
        """
        arms = self.arms_at(labels)
        if (best := self.selection.best([arm for arm in arms if arm.treated])) is None:
            return None
        alike = [
            a for a in arms if a.outside == best.outside and not self.design.is_rival(a.method)
        ]
        return self._compared([a for a in alike if a.treated], [a for a in alike if not a.treated])

    def _compared(self, arms: list[Arm], controls: list[Arm]) -> Comparison | None:
        """With or without the correction for luck, whichever leaves the gain less clear.

        The correction mixes in a side's weaker methods, which alone could make the other side win.
        """
        ways = self.selection.best, self.selection.fairly_tested
        pairs = ((chosen(arms), chosen(controls)) for chosen in ways)
        found = [Comparison(arm, control) for arm, control in pairs if arm and control]
        return min(found, key=lambda own: abs(own.gain.mean) / own.gain.margin, default=None)

    def _are_twins(self, arm: Arm, control: Arm) -> bool:
        ours, theirs = (
            [spec for spec in self.design.methods[a.method].stages if spec.finetune or spec.probe]
            for a in (arm, control)
        )
        gains = arm.treated - control.treated, arm.outside - control.outside
        return arm.network == control.network != "" and ours == theirs and sorted(gains) == [0, 1]

    def _arm(self, method: str, network: str, labels: int, results: list[Result]) -> Arm:
        sources = [stage.config.sources for stage in results[0].stage.lineage()]
        return Arm(
            method if len(self.design.networks_of(method)) == 1 else f"{method} ({network})",
            method,
            network,
            labels,
            treated=any(own.is_treatment(self.is_transfer) for own in sources),
            outside=any(own.outside_weights for own in sources),
            dropped=len({r.cell.fold for r in results})
            < self.design.folds_at(self.design.budgets[labels]),
            results=results,
            judge=self._judge,
        )
