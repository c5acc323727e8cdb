"""The LightningModules: one for each kind of stage."""

from lit_pretrain.modules.classifier import Classifier
from lit_pretrain.modules.evaluator import Evaluator
from lit_pretrain.modules.fine_tuner import FineTuner
from lit_pretrain.modules.layer_plan import LayerPlan
from lit_pretrain.modules.linear_probe import LinearProbe
from lit_pretrain.modules.pretrainer import Pretrainer
from lit_pretrain.modules.propagated_probe import PropagatedProbe
from lit_pretrain.modules.ridge_probe import RidgeProbe
from lit_pretrain.modules.self_trainer import SelfTrainer
from lit_pretrain.modules.stage_module import StageModule
from lit_pretrain.transforms import Augmentation, Patches

__all__ = [
    "Augmentation",
    "Classifier",
    "Evaluator",
    "FineTuner",
    "LayerPlan",
    "LinearProbe",
    "Patches",
    "Pretrainer",
    "PropagatedProbe",
    "RidgeProbe",
    "SelfTrainer",
    "StageModule",
]
