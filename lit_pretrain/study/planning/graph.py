"""Expands a study's methods into a graph, in which a stage that several share appears once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Literal

from lit_pretrain.datamodules import Files
from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.datamodules.examples import digest
from lit_pretrain.errors import about, require
from lit_pretrain.layers import Network
from lit_pretrain.runs import identity
from lit_pretrain.settings.parser import Config
from lit_pretrain.study.design.schema import Design, StudyBudget
from lit_pretrain.study.planning.data_summary import DataSummary
from lit_pretrain.study.planning.stage_configs import StageConfig, stage_configs_of
from lit_pretrain.study.planning.tasks import DataBank, Draw, Task, tasks_of

Version = Literal["best", "last"]
"""Of a stage's weights. They differ if it rolled back."""


@dataclass(eq=False)
class Stage:
    """One stage: a config, on a draw of a task's data, from its parent's weights.

    Attributes:
        key: A hash of everything that decides its result.
        from_last: Whether it goes on from its parent's last weights, with the rollback undone.
        examples: How many it trains on.
        scored: Whether it ends a method, so that its errors are wanted.
        refits: Whether it then trains again, on the validation examples too.
        is_refit: Whether it ends the winning method's training on all labels.
        is_kept: Whether `best/` or the report may want its weights.
    """

    key: str
    config: StageConfig
    task: Task
    draw: Draw
    parent: "Stage | None"
    from_last: bool
    examples: int
    refits: bool = False
    scored: bool = False
    is_refit: bool = False
    is_kept: bool = False
    children: list["Stage"] = field(default_factory=list)

    @property
    def steps(self) -> int:
        batches = math.ceil(self.examples / self.config.batch_size)
        return (1 + self.refits) * self.config.steps(batches)

    @property
    def parent_weights(self) -> Version:
        """Pretraining has no rollback, so its best weights are its last."""
        return "last" if self.from_last and self.config.supervised else "best"

    @property
    def weights_wanted(self) -> set[Version]:
        wanted = {child.parent_weights for child in self.children}
        return wanted | {"best"} if self.is_kept else wanted

    def lineage(self) -> Iterator["Stage"]:
        """This stage, then its parent, and so on."""
        stage: Stage | None = self
        while stage is not None:
            yield stage
            stage = stage.parent


@dataclass(frozen=True)
class Cell:
    """One row of the results.

    Attributes:
        candidates: The stages whose model may stand, by their number of labels. There are several
            if the method trains increment by increment.
    """

    method: str
    network: str
    task: Task
    labels: int
    fold: int
    candidates: dict[int, Stage]


def with_classes(config: Config) -> Config:
    """The parts of a study's config that can name a user's classes."""
    return {key: config[key] for key in ("data", "networks", "recipes", "methods")}


class Graph:
    """The stages of a study, parents first, and the cells that they fill.

    Attributes:
        networks: Untrained, by the key of their config. `dry_run` fills it.
        in_replicas: Likewise, whether stages of that config can train together.
        code: The hash of the code that the keys are for. By default, of today's.
    """

    def __init__(self, design: Design, config: Config, seed: int, code: str = "") -> None:
        self.design, self.config, self.seed = design, config, seed
        self.data_summary = DataSummary(design.data) if isinstance(design.data, Files) else None
        self.bank = DataBank(design.data)
        self.code = code or identity.code_hash(with_classes(config))
        self.stages: dict[str, Stage] = {}
        self.cells: list[Cell] = []
        self.networks: dict[str, Network] = {}
        self.in_replicas: dict[str, bool] = {}
        self._budgets = design.budgets
        self._sizes = sorted({*self._budgets, *(design.increments or ())})
        self._data_hashes: dict[tuple[Task, Draw, tuple[Split, ...]], tuple[str, int]] = {}
        for method in design.chosen_methods:
            for network in design.networks_of(method):
                with about(f"Method {method} on {network}"):
                    stage_configs = stage_configs_of(config, method, network)
                for task, fold in product(
                    tasks_of(design), range(max(map(design.folds_at, design.labels)))
                ):
                    self._add_cells(method, network, stage_configs, task, fold)

    def data_hash(self) -> str:
        tests = [
            self.bank.get(task, Draw(self.seed, 0)).split("test") for task in tasks_of(self.design)
        ]
        hashes = [hashed for hashed, _ in self._data_hashes.values()]
        return identity.hash_of(hashes + [test.fingerprint for test in tests])

    def add_refit(self, cell: Cell) -> Cell:
        """The cell's method once more, on every label. It is no row of the results."""
        stage_configs = stage_configs_of(self.config, cell.method, cell.network)
        fold = max(map(self.design.folds_at, self.design.labels))
        stage = self._add_method(stage_configs, cell.task, fold, "all")
        stage.is_refit = stage.is_kept = True
        return replace(cell, fold=fold, candidates={cell.labels: stage})

    def add_thinned(self, cell: Cell, label_share: float) -> Cell:
        """The cell once more, on a share of its labels, for a learning curve. Nor is it a row."""
        stage_configs = stage_configs_of(self.config, cell.method, cell.network)
        stage = self._add_method(stage_configs, cell.task, cell.fold, "pool", label_share)
        return replace(cell, candidates={cell.labels: stage})

    def _add_cells(
        self, method: str, network: str, stage_configs: list[StageConfig], task: Task, fold: int
    ) -> None:
        budgets = [n for n, budget in self._budgets.items() if fold < self.design.folds_at(budget)]
        incremental = stage_configs[-1].split == "increment"
        require(
            not incremental or all(isinstance(n, int) for n in self.design.labels),
            f"Method {method} trains increment by increment, so labels must be numbers.",
        )
        sizes = [size for size in self._sizes if size <= budgets[-1]] if incremental else budgets
        ends = {
            n: self._add_method(stage_configs, task, fold, self._budgets.get(n, n)) for n in sizes
        }
        # A user's own files are refitted for best/, and the report draws the first fold's filters.
        is_drawn = fold == 0 and self.design.methods[method].stages[-1].finetune is not None
        is_drawn &= not stage_configs[0].sources.outside_weights
        for stage in ends.values() if task == Task() else ():
            stage.is_kept |= is_drawn or self.data_summary is None
        for labels in budgets:
            eligible = [size for size in sizes if size == labels or (incremental and size < labels)]
            candidates = {size: ends[size] for size in eligible}
            self.cells.append(Cell(method, network, task, labels, fold, candidates))

    def _add_method(
        self,
        stage_configs: list[StageConfig],
        task: Task,
        fold: int,
        labels: StudyBudget,
        label_share: float = 1.0,
    ) -> Stage:
        stage, tries_first = None, labels == "all" and self.design.data.inner_validation
        for stage_config in stage_configs:
            refits = tries_first and stage_config is stage_configs[-1]
            for index, draw in enumerate(self._draws(task, stage_config.split, fold, labels)):
                current = stage_config.continued if index else stage_config
                is_thinned = stage_config.split not in ("unlabelled", "source")
                own = replace(draw, label_share=label_share) if is_thinned else draw
                stage = self._add_stage(current, task, own, stage, index > 0, refits)
        assert stage is not None
        stage.scored = True
        return stage

    def _draws(
        self, task: Task, split: TrainingSplit, fold: int, labels: StudyBudget
    ) -> list[Draw]:
        draw = Draw(self.seed, fold)
        if split in ("unlabelled", "source"):
            if not self.design.pretrain_once:
                return [draw]
            first = replace(draw, fold=0)
            seen = {self._fingerprint(task, either, split) for either in (first, draw)}
            # Where folds hold back different examples, another fold's pretraining would leak.
            return [first if len(seen) == 1 else draw]
        if isinstance(labels, str):
            takes_all = labels == "all" and not self.design.data.inner_validation
            return [replace(draw, labels="all") if takes_all else draw]
        if split != "increment":
            return [replace(draw, labels=labels)]
        bounds = pairwise([0, *(size for size in self._sizes if size <= labels)])
        return [replace(draw, labels=end, earlier_labels=start) for start, end in bounds]

    def _fingerprint(self, task: Task, draw: Draw, split: Split) -> str:
        return self.bank.get(task, draw).split(split).fingerprint

    def _add_stage(
        self,
        stage_config: StageConfig,
        task: Task,
        draw: Draw,
        parent: Stage | None,
        from_last: bool,
        refits: bool,
    ) -> Stage:
        data, examples = self._hash_data(task, draw, stage_config.splits_used)
        stage_config = stage_config.for_examples(examples)
        start = parent and parent.key
        if stage_config.is_rival and not self.design.data.inner_validation:
            data += "tuned on its training folds"
        key = identity.hash_of([stage_config.key, data, start, from_last, refits, self.code])
        if key not in self.stages:
            self.stages[key] = Stage(
                key, stage_config, task, draw, parent, from_last, examples, refits
            )
            if parent is not None:
                parent.children.append(self.stages[key])
        return self.stages[key]

    def _hash_data(self, task: Task, draw: Draw, splits: tuple[Split, ...]) -> tuple[str, int]:
        """The hash of the seed and the splits, and the size of the first."""
        if (task, draw, splits) not in self._data_hashes:
            data = self.bank.get(task, draw)
            used = [data.split(name) for name in splits]
            # A stage only predicts for the test inputs. It never sees their labels.
            seen = [
                e.without_labels() if n == "test" else e for n, e in zip(splits, used, strict=True)
            ]
            parts = [
                data.seed_for(splits[0]),
                data.classes,
                data.metric,
                data.input_format.describe(),
                *(examples.fingerprint for examples in seen),
            ]
            labelled = data.dataset.pool
            if "test" in splits and not (are_typical := data.are_typical(labelled)).all():
                parts.append(digest(are_typical))  # They set the class shares, and the estimate.
            self._data_hashes[task, draw, splits] = identity.hash_of(parts), len(used[0])
        return self._data_hashes[task, draw, splits]
