"""Lightning callbacks for our modules. They work with any `Trainer`."""

from lit_pretrain.callbacks.cutoff import Cutoff
from lit_pretrain.callbacks.max_norm import MaxNorm
from lit_pretrain.callbacks.momentum_ramp import MomentumRamp
from lit_pretrain.callbacks.monitor import Monitor
from lit_pretrain.callbacks.online_probe import OnlineProbe
from lit_pretrain.callbacks.pictures import Pictures
from lit_pretrain.callbacks.progress import Progress
from lit_pretrain.callbacks.reinitialisation import Reinitialisation
from lit_pretrain.callbacks.resume_point import ResumePoint
from lit_pretrain.callbacks.rollback import Rollback

__all__ = [
    "Cutoff",
    "MaxNorm",
    "MomentumRamp",
    "Monitor",
    "OnlineProbe",
    "Pictures",
    "Progress",
    "Reinitialisation",
    "ResumePoint",
    "Rollback",
]
