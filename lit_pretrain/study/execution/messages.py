"""What goes to a worker and comes back. It is all plain data, so a job can run on any machine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lit_pretrain.runs import identity
from lit_pretrain.runs.checkpoint import Checkpoint
from lit_pretrain.settings.parser import Config
from lit_pretrain.study.planning.graph import Version
from lit_pretrain.study.planning.stage_configs import StageConfig
from lit_pretrain.study.planning.tasks import Draw, Task

STOP = "stop"


@dataclass
class Replica:
    """One chain of a job: its data at each stage, and the weights that it starts from."""

    key: str
    task: Task
    draws: list[Draw]
    start: Checkpoint | None


@dataclass
class JobRequest:
    """A job, as it is sent to a worker.

    Attributes:
        fingerprint: Of the data as the study read it, which the worker's must match.
        from_last: For each stage, whether it goes on from the last weights of the one before.
        refits: Whether the final stage then trains again, on the validation examples too.
        keep: The weights of the final stage that are wanted back.
        unfinished: Where to save during a stage, and to look for the file `STOP`.
        code: The hash of the code where the request was made, which the worker's must match.
    """

    data: Config
    fingerprint: str
    configs: list[StageConfig]
    from_last: list[bool]
    replicas: list[Replica]
    scored: bool
    refits: bool
    keep: set[Version]
    accelerator: str
    unfinished: Path | None
    save_seconds: float
    code: str = field(init=False)

    def __post_init__(self) -> None:
        self.code = self.code_here()

    def code_here(self) -> str:
        return identity.code_hash([self.data, self.configs[0].model, self.configs[0].trainer])


@dataclass
class Outcome:
    """What became of one replica: a failure, a stop, or a record and some weights."""

    key: str
    failure: str | None = None
    stopped_by: int = 0
    record: dict[str, Any] = field(default_factory=dict)
    weights: dict[Version, Checkpoint] = field(default_factory=dict)
