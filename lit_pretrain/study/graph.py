"""Expands a study's methods into a graph, in which a stage that several share appears once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

from lit_pretrain import identity
from lit_pretrain.datamodules import Files
from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.errors import require
from lit_pretrain.layers import Network
from lit_pretrain.parsing import Config
from lit_pretrain.study.briefing import Briefing
from lit_pretrain.study.design import Design, StudyBudget
from lit_pretrain.study.orders import Version
from lit_pretrain.study.procedures import Procedure, procedures_of
from lit_pretrain.study.tasks import DataBank, Draw, Task, tasks_of


@dataclass(eq=False)
class Node:
    """One stage: a procedure, on a draw of a task's data, from its parent's weights.

    Attributes:
        key: A hash of everything that decides its result.
        from_last: Whether it goes on from its parent's last weights, with the rollback undone.
        examples: How many it trains on.
        scored: Whether it ends a method, so that its errors are wanted.
        refits: Whether it then trains again, on the validation examples too.
    """

    key: str
    procedure: Procedure
    task: Task
    draw: Draw
    parent: "Node | None"
    from_last: bool
    examples: int
    refits: bool = False
    scored: bool = False
    children: list["Node"] = field(default_factory=list)

    @property
    def steps(self) -> int:
        batches = math.ceil(self.examples / self.procedure.batch_size)
        return (1 + self.refits) * self.procedure.steps(batches)

    @property
    def parent_weights(self) -> Version:
        """Pretraining has no rollback, so its best weights are its last."""
        return "last" if self.from_last and self.procedure.supervised else "best"

    @property
    def weights_wanted(self) -> set[Version]:
        """By the stages that follow, and for `best/`, which a transfer study doesn't have."""
        wanted = {child.parent_weights for child in self.children}
        may_be_best = self.scored and not self.procedure.is_rival and self.task == Task()
        return wanted | {"best"} if may_be_best else wanted

    def lineage(self) -> Iterator["Node"]:
        """This stage, then its parent, and so on."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent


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
    candidates: dict[int, Node]


def with_classes(config: Config) -> Config:
    """The parts of a study's config that can name a user's classes."""
    return {key: config[key] for key in ("data", "networks", "recipes", "methods")}


class Graph:
    """The stages of a study, parents first, and the cells that they fill.

    Attributes:
        networks: Untrained, by the key of their procedure, once the study has been rehearsed.
        code: The hash of the code that the keys are for. By default, of today's.
    """

    def __init__(self, design: Design, config: Config, seed: int, code: str = "") -> None:
        self.design, self.config, self.seed = design, config, seed
        self.briefing = Briefing(design.data) if isinstance(design.data, Files) else None
        self.bank = DataBank(design.data)
        self.code = code or identity.code_hash(with_classes(config))
        self.nodes: dict[str, Node] = {}
        self.cells: list[Cell] = []
        self.networks: dict[str, Network] = {}
        self._budgets = design.budgets
        self._sizes = sorted({*self._budgets, *(design.increments or ())})
        self._data_hashes: dict[tuple[Task, Draw, tuple[Split, ...]], tuple[str, int]] = {}
        for method in design.chosen_methods:
            for network in design.networks_of(method):
                procedures = procedures_of(config, method, network)
                for task, fold in product(
                    tasks_of(design), range(max(map(design.folds_at, design.labels)))
                ):
                    self._add_cells(method, network, procedures, task, fold)

    def data_hash(self) -> str:
        tests = [
            self.bank.get(task, Draw(self.seed, 0)).split("test") for task in tasks_of(self.design)
        ]
        hashes = [hashed for hashed, _ in self._data_hashes.values()]
        return identity.hash_of(hashes + [test.fingerprint for test in tests])

    def add_refit(self, cell: Cell) -> Node:
        """After a cross-validation: the cell's method once more, on every label."""
        procedures = procedures_of(self.config, cell.method, cell.network)
        return self._add_method(procedures, cell.task, self.design.folds_at("all"), "all")

    def _add_cells(
        self, method: str, network: str, procedures: list[Procedure], task: Task, fold: int
    ) -> None:
        budgets = [n for n, budget in self._budgets.items() if fold < self.design.folds_at(budget)]
        incremental = procedures[-1].split == "increment"
        require(
            not incremental or all(isinstance(n, int) for n in self.design.labels),
            f"Method {method} trains increment by increment, so labels must be numbers.",
        )
        sizes = [size for size in self._sizes if size <= budgets[-1]] if incremental else budgets
        ends = {n: self._add_method(procedures, task, fold, self._budgets.get(n, n)) for n in sizes}
        for labels in budgets:
            eligible = [size for size in sizes if size == labels or (incremental and size < labels)]
            candidates = {size: ends[size] for size in eligible}
            self.cells.append(Cell(method, network, task, labels, fold, candidates))

    def _add_method(
        self, procedures: list[Procedure], task: Task, fold: int, labels: StudyBudget
    ) -> Node:
        node = None
        for procedure in procedures:
            refits = labels == "all" and procedure is procedures[-1]
            for index, draw in enumerate(self._draws(task, procedure.split, fold, labels)):
                current = procedure.continued if index else procedure
                node = self._add_node(current, task, draw, node, index > 0, refits)
        assert node is not None
        node.scored = True
        return node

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
            return [draw]
        if split != "increment":
            return [replace(draw, labels=labels)]
        bounds = pairwise([0, *(size for size in self._sizes if size <= labels)])
        return [replace(draw, labels=end, earlier_labels=start) for start, end in bounds]

    def _fingerprint(self, task: Task, draw: Draw, split: Split) -> str:
        return self.bank.get(task, draw).split(split).fingerprint

    def _add_node(
        self,
        procedure: Procedure,
        task: Task,
        draw: Draw,
        parent: Node | None,
        from_last: bool,
        refits: bool,
    ) -> Node:
        data, examples = self._hash_data(task, draw, procedure.splits_used)
        procedure = procedure.for_examples(examples)
        start = parent and parent.key
        key = identity.hash_of([procedure.key, data, start, from_last, refits, self.code])
        if key not in self.nodes:
            self.nodes[key] = Node(key, procedure, task, draw, parent, from_last, examples, refits)
            if parent is not None:
                parent.children.append(self.nodes[key])
        return self.nodes[key]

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
            self._data_hashes[task, draw, splits] = identity.hash_of(parts), len(used[0])
        return self._data_hashes[task, draw, splits]
