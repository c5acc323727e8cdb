"""A run folder may come from a stranger, so its config may name only classes that are known."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path

from jsonargparse import set_parsing_settings
from jsonargparse._common import parsing_settings
from pytorch_lightning import Callback, LightningDataModule
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torchmetrics import Metric

from lit_pretrain.layers.part import Part, subclasses
from lit_pretrain.modules import StageModule
from lit_pretrain.rivals import Rival
from lit_pretrain.rules import Rule
from lit_pretrain.runs import folder
from lit_pretrain.transforms import Transform

BASES = (
    Part,
    Rule,
    StageModule,
    Rival,
    LightningDataModule,
    Callback,
    Logger,
    Optimizer,
    LRScheduler,
    Transform,
    Metric,
)


def lies_in_a_run(config: Path) -> bool:
    return config.name == folder.CONFIG and folder.holds_a_run(config.parent)


@contextmanager
def known_classes_only(
    trains: bool, admitted: Collection[str], given: Collection[str] = ()
) -> Iterator[None]:
    """The parser imports nothing, and builds only imported subclasses of `BASES`.

    Args:
        trains: Whether the trainer's settings will be used.
        admitted: The modules that the user has named with `--import`.
        given: The class paths that the user's own config names.
    """
    before = dict(parsing_settings)  # jsonargparse has no public way to take a setting back.
    kinds = [kind for base in BASES for kind in subclasses(base)]
    if trains:  # These write wherever their settings say.
        named = tuple(admitted)
        kinds = [
            k
            for k in kinds
            if not issubclass(k, Checkpoint | Logger) or k.__module__.startswith(named)
        ]
    # Settings such as `LayerPlan` are dataclasses, which the parser also finds by their path.
    modules = {kind.__module__ for kind in kinds} | {
        n for n in sys.modules if n.startswith("lit_pretrain.")
    }
    members = (member for name in modules for member in vars(sys.modules.get(name, sys)).values())
    kinds += [member for member in members if isinstance(member, type) and is_dataclass(member)]
    known = [path for kind in kinds for path in _paths(kind)]
    set_parsing_settings(import_path_denylist=["*"], import_path_allowlist=[*known, *given])
    try:
        yield
    finally:
        parsing_settings.update(before)


def _paths(kind: type) -> Iterator[str]:
    """Its name in its module, and in each package that passes it on."""
    module = kind.__module__
    while module:
        is_importable = all(part.isidentifier() for part in module.split("."))
        if is_importable and getattr(sys.modules.get(module), kind.__name__, None) is kind:
            yield f"{module}.{kind.__name__}"
        module = module.rpartition(".")[0]
