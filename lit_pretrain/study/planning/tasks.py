"""The data of a study: one task, or one for each transition between classes."""

from dataclasses import asdict, dataclass

from lit_pretrain.datamodules import DataModule, Subdomains
from lit_pretrain.datamodules.base import Budget
from lit_pretrain.study.design.schema import Design


@dataclass(frozen=True)
class Task:
    """The classes of a transition. With none, the task is the data as it is."""

    source: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    per_class: int | None = None


@dataclass(frozen=True)
class Draw:
    """The settings of `DataModule` that a study varies."""

    seed: int
    fold: int
    labels: Budget | None = None
    earlier_labels: int = 0
    label_share: float = 1.0


def tasks_of(design: Design) -> list[Task]:
    transitions = design.transitions
    if transitions is None:
        return [Task()]
    pairs = [(tuple(map(str, a)), tuple(map(str, b))) for a, b in transitions.pairs]
    if transitions.both_ways:
        pairs += [(target, source) for source, target in pairs]
    return [Task(source, target, transitions.per_class) for source, target in dict.fromkeys(pairs)]


class DataBank:
    """Hands out the data module of any task and draw, and reads the data once."""

    def __init__(self, whole: DataModule) -> None:
        self._whole = whole
        self._tasks = {Task(): whole}
        self._draws: dict[tuple[Task, Draw], DataModule] = {}

    def get(self, task: Task, draw: Draw) -> DataModule:
        if task not in self._tasks:
            self._tasks[task] = Subdomains(
                self._whole,
                task.target,
                task.source,
                task.per_class,
                split_seed=self._whole.split_seed,
                source=self._whole.source,
            )
        if (task, draw) not in self._draws:
            self._draws[task, draw] = self._tasks[task].variant(**asdict(draw))
        return self._draws[task, draw]
