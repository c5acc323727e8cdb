"""Turns a method's stages into the `model` and `trainer` settings that `fit` would take."""

import copy
import json
import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.modules import Pretrainer, StageModule
from lit_pretrain.modules.sources import FOREIGN_SPLITS, Sources
from lit_pretrain.rivals import Rival
from lit_pretrain.runs import identity
from lit_pretrain.settings.parser import Config, build_object, build_trainer_settings

REINITIALISATION = "lit_pretrain.callbacks.Reinitialisation"
ROLLBACK = "lit_pretrain.callbacks.Rollback"
CUTOFF = "lit_pretrain.callbacks.Cutoff"
NOMINAL_STEPS = 100  # In the progress bar, the weight of a model that is solved for.


@dataclass(frozen=True, eq=False)
class StageConfig:
    """What a stage does, apart from which data and weights it does it to.

    Attributes:
        discarded: The layers that its method reinitialises before it trains anything.
    """

    model: Config
    trainer: Config
    batch_size: int
    shuffle: bool
    is_rival: bool = False
    discarded: frozenset[str] = frozenset()

    def build(self) -> tuple[StageModule, dict[str, Any]]:
        """A new module, and its trainer's settings."""
        return copy.deepcopy((self._module, _trainer_settings(json.dumps(self.trainer))))

    def rival(self) -> Rival:
        return copy.deepcopy(_rival(json.dumps(self.model)))

    @cached_property
    def sources(self) -> Sources:
        if self.is_rival:
            return Sources.of(self.rival().layers(), "train", "train", True)
        declared = self._module.sources()
        kept = {n: own for n, own in declared.outside_weights.items() if n not in self.discarded}
        return replace(declared, outside_weights=kept)

    @property
    def supervised(self) -> bool:
        return self.sources.supervised

    @property
    def split(self) -> TrainingSplit:
        return self.sources.training

    @property
    def splits_used(self) -> tuple[Split, ...]:
        """With those that it is scored on."""
        return (*self.sources.splits, "val", "test") if self.supervised else self.sources.splits

    @cached_property
    def key(self) -> str:
        settings = [self.model, self.trainer, self.batch_size, self.shuffle]
        return identity.config_hash([*settings, self.sources.weights_fingerprints])

    @property
    def _module(self) -> StageModule:
        return _module(json.dumps(self.model))

    @cached_property
    def continued(self) -> "StageConfig":
        """The same on a later increment: no layer is reset again, and the statistics are new."""
        callbacks = [c for c in self.trainer["callbacks"] if c["class_path"] != REINITIALISATION]
        model = _with(self.model, refit_preprocessing=True)
        return replace(self, model=model, trainer=self.trainer | {"callbacks": callbacks})

    def for_examples(self, count: int) -> "StageConfig":
        """The same with only the longer of its steps and epochs: Lightning takes the shorter."""
        if not {"max_steps", "max_epochs"} <= self.trainer.keys():
            return self
        by_epochs = self.trainer["max_epochs"] * math.ceil(count / self.batch_size)
        shorter = "max_steps" if by_epochs > self.trainer["max_steps"] else "max_epochs"
        return replace(self, trainer={k: v for k, v in self.trainer.items() if k != shorter})

    def refitted(self, share: float) -> "StageConfig":
        """The same with no validation, up to a share of its length."""
        callbacks = [c for c in self.trainer["callbacks"] if c["class_path"] != ROLLBACK]
        callbacks.append({"class_path": CUTOFF, "init_args": {"share": share}})
        return replace(
            self, trainer=self.trainer | {"callbacks": callbacks, "limit_val_batches": 0}
        )

    def steps(self, batches: int) -> int:
        """The number of updates, given the batches in an epoch."""
        if self.is_rival or not isinstance(module := self._module, Pretrainer):
            return int(self.trainer.get("max_steps") or self.trainer["max_epochs"] * batches)
        return sum(plan.epochs_of(batches) * batches for plan in module.plans.values())


def stage_configs_of(config: Config, method: str, network: str) -> list[StageConfig]:
    if rival := config["methods"][method]["stages"][0]["rival"]:
        nominal = {"max_steps": NOMINAL_STEPS}
        return [StageConfig(rival, nominal, 1, shuffle=False, is_rival=True)]
    stack = config["networks"][network]
    stage_configs: list[StageConfig] = []
    reset: list[str] = []
    for spec in config["methods"][method]["stages"]:
        if spec["reinitialise"] is not None:
            reset += spec["reinitialise"]
            continue
        if spec["pretrain"]:
            stage_config = _pretraining(stack, spec["pretrain"])
        else:
            stage_config = _supervised(stack, config["recipes"][spec["finetune"] or spec["probe"]])
        if stage_configs and _needs_refit(stage_configs[-1], stage_config):
            stage_config = replace(
                stage_config, model=_with(stage_config.model, refit_preprocessing=True)
            )
        first = [{"class_path": REINITIALISATION, "init_args": {"layers": reset}}] if reset else []
        extra = {
            "callbacks": first + stage_config.trainer["callbacks"],
            "precision": config["precision"],
        }
        discarded = stage_configs[0].discarded if stage_configs else frozenset(reset)
        trainer = stage_config.trainer | extra
        stage_configs.append(replace(stage_config, trainer=trainer, discarded=discarded))
        reset = []
    return stage_configs


def _pretraining(stack: Config, split: TrainingSplit) -> StageConfig:
    settings = {"layers": stack["layers"], "preprocessing": stack["preprocessing"], "split": split}
    model = {"class_path": "lit_pretrain.Pretrainer", "init_args": settings}
    trainer = {"callbacks": stack["callbacks"] or []}
    return StageConfig(model, trainer, stack["batch_size"], stack["shuffle"])


def _supervised(stack: Config, recipe: Config) -> StageConfig:
    layers = {name: plan["layer"] for name, plan in stack["layers"].items()}
    model = _with(recipe["model"], layers=layers, preprocessing=stack["preprocessing"])
    length = {f"max_{unit}": recipe[unit] for unit in ("steps", "epochs") if recipe[unit]}
    # Only a scheduler or callback that watches Lightning's validation needs it to run.
    watched = model["init_args"].get("lr_scheduler") or any(
        not callback["class_path"].startswith("lit_pretrain.")
        for callback in recipe["callbacks"] or ()
    )
    validation = {} if watched else {"limit_val_batches": 0}
    trainer = length | validation | {"callbacks": recipe["callbacks"] or []}
    return StageConfig(model, trainer, recipe["batch_size"], recipe["shuffle"])


def _with(model: Config, **settings: object) -> Config:
    return model | {"init_args": model["init_args"] | settings}


def _needs_refit(before: StageConfig, after: StageConfig) -> bool:
    """A recipe's statistics are the same after pretraining as they are from scratch."""
    if after.supervised and not before.supervised:
        return before.split != after.sources.statistics
    return _domain(before.split) != _domain(after.split)


def _domain(split: TrainingSplit) -> str:
    return split if split in FOREIGN_SPLITS else "target"


@lru_cache(maxsize=256)
def _module(config: str) -> StageModule:
    return build_object(StageModule, json.loads(config))


@lru_cache(maxsize=256)
def _rival(config: str) -> Rival:
    return build_object(Rival, json.loads(config))


@lru_cache(maxsize=256)
def _trainer_settings(config: str) -> dict[str, Any]:
    return build_trainer_settings(json.loads(config))
