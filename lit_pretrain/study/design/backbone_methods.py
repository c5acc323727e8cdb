"""The networks and recipes of a proposed study that start from outside weights."""

import math
from dataclasses import dataclass
from functools import cached_property

from lit_pretrain.datamodules import Files
from lit_pretrain.layers.backbones import hub, models
from lit_pretrain.modules.ridge_probe import CENTRE
from lit_pretrain.settings.parser import Config, config_of
from lit_pretrain.study.design import own_networks
from lit_pretrain.study.design.own_methods import DISTORTIONS, SELF_TRAINING_COST, strong_view
from lit_pretrain.study.design.preferences import Effort, Preferences

# Both are under Apache-2.0. docs/backbones.md gives the reasons.
PROBED, TUNED = "vit_small_patch14_dinov2.lvd142m", "convnext_atto.d2_in1k"
PROBED_DEPTHS = 4
# Patches of 14 and of 16 pixels divide both. The second costs a quarter of the first.
FULL_SIZE, HALF_SIZE = 224, 112
MOST_LABELS_AT_FULL_SIZE, MOST_ENLARGEMENT = 1000, 4
# Most convolutional networks halve their maps five times.
STRIDE = 32
TUNING_BATCH, UNLABELLED_BATCH, CONTRASTIVE_BATCH = 16, 24, 32
# A transformer's features are lost at the rate that suits a convolutional network.
CONVOLUTIONAL_RATE, TRANSFORMER_RATE = 3e-4, 3e-5
# Each costs a forward pass of the backbone.
MOST_PROPAGATED: dict[Effort, int] = {"quick": 500, "normal": 1000, "thorough": 10_000}


@dataclass(frozen=True)
class Tuning:
    size: int
    steps: int
    epochs: int


USUAL_TUNING, THOROUGH_TUNING = Tuning(96, 200, 5), Tuning(128, 600, 15)


class BackboneMethods:
    def __init__(self, data: Files, preferences: Preferences) -> None:
        self.data, self.preferences = data, preferences
        self.probed, self.tuned = (preferences.backbone or name for name in (PROBED, TUNED))
        self.tuning = THOROUGH_TUNING if preferences.effort == "thorough" else USUAL_TUNING
        self.are_photos = data.input_format.are_photos
        # An ample pool is the same in every fold, and so then are the bands' features.
        self.statistics = "train" if self.are_photos else "unlabelled"
        self.view = strong_view(data, preferences)

    def methods(self) -> dict[str, Config]:
        probe, tune = {"probe": "ridge"}, {"finetune": "backbone"}
        methods = {
            "backbone-probe": ("probed", [probe]),
            "backbone-finetune": ("tuned", [probe, tune]),
            "backbone-contrastive": ("contrasted", [{"pretrain": "unlabelled"}, probe, tune]),
        }
        if not self.data.dataset.regression:
            methods |= {
                "backbone-propagated": ("probed", [{"probe": "backbone-propagation"}]),
                "backbone-self-trained": ("tuned", [probe, {"finetune": "backbone-self-training"}]),
            }
        return {
            name: {"network": f"{kind}-backbone", "stages": stages}
            for name, (kind, stages) in methods.items()
        }

    def networks(self) -> dict[str, Config]:
        is_large = max(self.data.dims[1:]) * MOST_ENLARGEMENT >= FULL_SIZE
        is_affordable = {
            "quick": False,
            "normal": len(self.data.dataset.pool) <= MOST_LABELS_AT_FULL_SIZE and self.are_photos,
            "thorough": True,
        }[self.preferences.effort]
        size = FULL_SIZE if is_large and is_affordable else HALF_SIZE
        tuned = self._network(self.tuned, self.tuning.size, 1)
        return {
            "probed-backbone": self._network(self.probed, size, PROBED_DEPTHS),
            "tuned-backbone": tuned,
            "contrasted-backbone": own_networks.contrasted(
                tuned, self.view, self._rate / 3, CONTRASTIVE_BATCH
            ),
        }

    def recipes(self) -> dict[str, Config]:
        probe = {name: getattr(self.preferences, name) for name in ("flips", "turns", "crop")}
        probe["statistics"], most = self.statistics, MOST_PROPAGATED[self.preferences.effort]
        return {
            "ridge": {"model": config_of("RidgeProbe", **probe), "steps": 1},
            "backbone-propagation": {
                "model": config_of("PropagatedProbe", **probe, most_unlabelled=most),
                "steps": 1,
            },
            "backbone": self._tuning("FineTuner", 1),
            # As much computation as plain fine-tuning has.
            "backbone-self-training": self._tuning(
                "SelfTrainer",
                SELF_TRAINING_COST,
                unlabelled_batch=UNLABELLED_BATCH,
                strong=self.view,
            ),
        }

    def _tuning(self, kind: str, cost: int, **settings: object) -> Config:
        model = config_of(
            kind,
            optimizer=config_of("AdamW", lr=self._rate, weight_decay=0.05),
            schedule="one_cycle",
            label_smoothing=0.1,
            statistics=self.statistics,
            augmentation=DISTORTIONS if self.data.input_format.may_be_turned else None,
            **settings,
        )
        steps, epochs = (math.ceil(n / cost) for n in (self.tuning.steps, self.tuning.epochs))
        return {"model": model, "steps": steps, "epochs": epochs, "batch_size": TUNING_BATCH}

    @cached_property
    def _rate(self) -> float:
        size = size_for(self.tuned, self.tuning.size)
        return TRANSFORMER_RATE if _attends(self.tuned, size) else CONVOLUTIONAL_RATE

    def _network(self, name: str, wanted: int, depths: int) -> Config:
        size, file = size_for(name, wanted), self.preferences.backbone_weights
        layer = config_of(
            "Backbone",
            name=name,
            weights=file and str(file.expanduser().absolute()),
            size=size,
            depths=depths,
            normalise=self.are_photos,
        )
        steps = [] if self.are_photos else [own_networks.by_channel(self.data)]
        # Fine-tuning distorts every batch, so it is given no more pixels than a crop has use for.
        if depths == 1 and (excess := min(self.data.dims[1:]) * CENTRE / size) > 1:
            enough = [round(side / excess) for side in self.data.dims[1:]]
            steps.insert(0, config_of("Resize", size=enough))
        return {"preprocessing": steps, "layers": {"backbone": {"layer": layer}}}


def _attends(name: str, size: int) -> bool:
    parts = models.blank(name, (3, size, size)).modules()
    return any("attention" in type(part).__name__.lower() for part in parts)


def size_for(name: str, wanted: int) -> int:
    """The nearest that the model takes."""
    expects = hub.settings_of(name)
    if not expects.fixed_input_size:
        return STRIDE * math.ceil(wanted / STRIDE)
    is_plain_transformer = "_patch" in name and "window" not in name
    return max(wanted, HALF_SIZE) if is_plain_transformer else int(expects.input_size[-1])
