"""The methods of a proposed study that learn from the user's data alone, and their recipes."""

from dataclasses import asdict

from lit_pretrain.datamodules import Files
from lit_pretrain.settings.parser import Config, config_of
from lit_pretrain.study.design import own_networks
from lit_pretrain.study.design.own_networks import are_images
from lit_pretrain.study.design.preferences import Preferences
from lit_pretrain.transforms import views

FEWEST_UPDATES, FEWEST_EPOCHS = 400, 15
DISTORTIONS = {"rotation": 10, "scale": 0.1, "shift": 0.06}
JITTER = config_of("Jitter", deviation=views.JITTER.deviation)
WARPING, STRONG_WARPING = config_of("Warping"), config_of("Warping", shift=0.25, gain=0.3)
UNLABELLED_BATCH = {"convolutional": 48, "dense": 128}
# A step of self-training costs about three plain ones or, in a dense network, two.
SELF_TRAINING_COST = 3
SELF_TRAINING_LENGTH = {"convolutional": 1, "dense": 1.5}
PROPAGATED_SHARE = 0.3
SELF_TRAINING = {"self-trained", "propagated-self-trained"}
# A guess is a class, so these have no meaning for a quantity.
GUESSING = {*SELF_TRAINING, "propagated"}

Transforms = Config | list[Config]


class OwnMethods:
    """Each recipe has a fixed length, so that no label is spent on deciding when to stop."""

    def __init__(self, data: Files, preferences: Preferences) -> None:
        self.data, self.preferences = data, preferences
        self.name, self.stack = own_networks.network(data)
        self.view = strong_view(data, preferences)

    def methods(self) -> dict[str, Config]:
        pretrain, tune, ridge = (
            {"pretrain": "unlabelled"},
            {"finetune": "strong"},
            {"probe": "tuned"},
        )
        stages: dict[str, list[Config]] = {
            "strong-scratch": [tune],
            "strong-pretrained": [pretrain, tune],
            "self-trained": [{"finetune": "self-training"}],
            "propagated-self-trained": [{"finetune": "propagated-self-training"}],
            "random-probe": [{"probe": "linear"}],
            "probe": [pretrain, {"probe": "linear"}],
        }
        if self.data.dataset.source is not None:
            bottom = {"reinitialise": [next(iter(self.stack["layers"]))]}
            stages["reuse"] = [{"pretrain": "source"}, tune]
            stages["llr"] = [{"pretrain": "source"}, bottom, tune]
        methods: dict[str, Config] = {name: {"stages": own} for name, own in stages.items()} | {
            "contrastive": {"network": "contrasted", "stages": [pretrain, tune]},
            "wide-probe": {"network": "wide", "stages": [ridge]},
            "hebbian": {"network": "wide", "stages": [pretrain, ridge]},
            "propagated": {"network": "wide", "stages": [{"probe": "propagation"}]},
        }
        unfit = GUESSING if self.data.dataset.regression else ()
        return {name: method for name, method in methods.items() if name not in unfit}

    def networks(self) -> dict[str, Config]:
        return {
            self.name: self.stack,
            "contrasted": own_networks.contrasted(self.stack, self.view, 2e-3, 128),
            "wide": own_networks.competitive(self.data),
        }

    def recipes(self, self_trains: bool) -> dict[str, Config]:
        """Beside self-training, the plain recipe gets as much computation."""
        length, own = SELF_TRAINING_COST if self_trains else 1, SELF_TRAINING_LENGTH[self.name]
        pool = {"unlabelled_batch": UNLABELLED_BATCH[self.name], "strong": self.view}
        copies = {"flips": self.preferences.flips, "turns": self.preferences.turns}
        copies = copies if are_images(self.data) else {}
        adam = config_of("Adam", lr=0.01)
        linear = config_of("LinearProbe", optimizer=adam, schedule="cosine", l2=0.01)
        return {
            "strong": self._tuning("FineTuner", length),
            "self-training": self._tuning("SelfTrainer", own, **pool),
            "propagated-self-training": self._tuning(
                "SelfTrainer", own, **pool, propagated=PROPAGATED_SHARE
            ),
            "linear": {"model": linear, "steps": FEWEST_UPDATES, "epochs": 5, "batch_size": 64},
            "tuned": {"model": config_of("RidgeProbe", **copies), "steps": 1},
            "propagation": {"model": config_of("PropagatedProbe", **copies), "steps": 1},
        }

    def _tuning(self, kind: str, length: float, **settings: object) -> Config:
        if are_images(self.data):
            weak = _with_symmetries(DISTORTIONS, self.preferences)
            changes = weak if self.data.input_format.may_be_turned else None
            settings |= {"batch_norm": True, "augmentation": changes}
        elif self.data.input_format.signal:
            settings |= {"batch_norm": True, "augmentation": [WARPING]}
        else:
            settings |= {"dropout": 0.1, "augmentation": [JITTER]}
        optimizer = config_of("AdamW", lr=0.003, weight_decay=0.1)
        return {
            "model": config_of(kind, optimizer=optimizer, schedule="one_cycle", **settings),
            "steps": round(length * FEWEST_UPDATES),
            "epochs": round(length * FEWEST_EPOCHS),
            "batch_size": 32 if len(self.data.dataset.pool) < 5000 else 128,
        }


def strong_view(data: Files, preferences: Preferences) -> Transforms:
    if data.input_format.signal:
        return [STRONG_WARPING, JITTER]
    if not (are_images(data) and data.input_format.may_be_turned):
        return [JITTER]
    return _with_symmetries(asdict(views.strong_view(data.input_format)), preferences)


def _with_symmetries(distortions: Config, preferences: Preferences) -> Transforms:
    """Only on the user's word: a mirrored letter or part may be another one."""
    symmetries = {"flips": bool(preferences.flips), "turns": bool(preferences.turns)}
    both = [config_of("Symmetries", **symmetries), config_of("Augmentation", **distortions)]
    return both if any(symmetries.values()) else distortions
