"""Layer-wise pretraining and transfer in PyTorch Lightning, tested against fair controls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lit_pretrain.modules import FineTuner, LayerPlan, LinearProbe, Pretrainer
    from lit_pretrain.runs import load
    from lit_pretrain.study.api import Study, compare, suggest

__all__ = [
    "FineTuner",
    "LayerPlan",
    "LinearProbe",
    "Pretrainer",
    "Study",
    "compare",
    "load",
    "suggest",
]
_HOMES = {"load": "runs", "Study": "study.api", "compare": "study.api", "suggest": "study.api"}


def __getattr__(name: str) -> Any:
    # Lightning takes seconds to import, and loading a model doesn't need it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'modules')}"), name)
