"""Turns a method's stages into the `model` and `trainer` settings that `fit` would take."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from lit_pretrain import identity
from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.parsing import Config

REINITIALISATION = "lit_pretrain.callbacks.Reinitialisation"
ROLLBACK = "lit_pretrain.callbacks.Rollback"
CUTOFF = "lit_pretrain.callbacks.Cutoff"
RIVAL_STEPS = 100  # Its weight in the progress bar.
FOREIGN_SPLITS = ("source", "mixed")


@dataclass(frozen=True, eq=False)
class Procedure:
    """What a stage does, apart from which data and weights it does it to."""

    model: Config
    trainer: Config
    batch_size: int
    shuffle: bool
    supervised: bool
    is_rival: bool = False

    @property
    def split(self) -> TrainingSplit:
        split: TrainingSplit = "train" if self.is_rival else self.model["init_args"]["split"]
        return split

    @property
    def splits_used(self) -> tuple[Split, ...]:
        if not self.supervised:
            return (self.split,)
        if self.is_rival:
            return "train", "val", "test"
        return self.split, "train", self.model["init_args"]["statistics"], "val", "test"

    @cached_property
    def key(self) -> str:
        return identity.config_hash([self.model, self.trainer, self.batch_size, self.shuffle])

    @cached_property
    def continued(self) -> "Procedure":
        """The same on a later increment: no layer is reset again, and the statistics are new."""
        callbacks = [c for c in self.trainer["callbacks"] if c["class_path"] != REINITIALISATION]
        model = _with(self.model, refit_preprocessing=True)
        return replace(self, model=model, trainer=self.trainer | {"callbacks": callbacks})

    def for_examples(self, count: int) -> "Procedure":
        """The same with only the longer of its steps and epochs: Lightning takes the shorter."""
        if not {"max_steps", "max_epochs"} <= self.trainer.keys():
            return self
        by_epochs = self.trainer["max_epochs"] * math.ceil(count / self.batch_size)
        shorter = "max_steps" if by_epochs > self.trainer["max_steps"] else "max_epochs"
        return replace(self, trainer={k: v for k, v in self.trainer.items() if k != shorter})

    def refitted(self, share: float) -> "Procedure":
        """The same with no validation, up to a share of its length."""
        callbacks = [c for c in self.trainer["callbacks"] if c["class_path"] != ROLLBACK]
        callbacks.append({"class_path": CUTOFF, "init_args": {"share": share}})
        return replace(
            self, trainer=self.trainer | {"callbacks": callbacks, "limit_val_batches": 0}
        )

    def steps(self, batches: int) -> int:
        """The number of updates, given the batches in an epoch."""
        if self.supervised:
            return int(self.trainer.get("max_steps") or self.trainer["max_epochs"] * batches)
        plans = self.model["init_args"]["layers"].values()
        return sum(max(plan["epochs"] * batches, plan["min_steps"]) for plan in plans)


def procedures_of(config: Config, method: str, network: str) -> list[Procedure]:
    if rival := config["methods"][method]["stages"][0]["rival"]:
        nominal = {"max_steps": RIVAL_STEPS}
        return [Procedure(rival, nominal, 1, shuffle=False, supervised=True, is_rival=True)]
    stack = config["networks"][network]
    procedures: list[Procedure] = []
    reset: list[str] = []
    for step in config["methods"][method]["stages"]:
        if step["reinitialise"] is not None:
            reset += step["reinitialise"]
            continue
        if step["pretrain"]:
            procedure = _pretraining(stack, step["pretrain"])
        else:
            procedure = _supervised(stack, config["recipes"][step["finetune"] or step["probe"]])
        if procedures and _needs_refit(procedures[-1], procedure):
            procedure = replace(procedure, model=_with(procedure.model, refit_preprocessing=True))
        first = [{"class_path": REINITIALISATION, "init_args": {"layers": reset}}] if reset else []
        extra = {
            "callbacks": first + procedure.trainer["callbacks"],
            "precision": config["precision"],
        }
        procedures.append(replace(procedure, trainer=procedure.trainer | extra))
        reset = []
    return procedures


def _pretraining(stack: Config, split: TrainingSplit) -> Procedure:
    settings = {"layers": stack["layers"], "preprocessing": stack["preprocessing"], "split": split}
    model = {"class_path": "lit_pretrain.Pretrainer", "init_args": settings}
    trainer = {"callbacks": stack["callbacks"] or []}
    return Procedure(model, trainer, stack["batch_size"], stack["shuffle"], supervised=False)


def _supervised(stack: Config, recipe: Config) -> Procedure:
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
    return Procedure(model, trainer, recipe["batch_size"], recipe["shuffle"], supervised=True)


def _with(model: Config, **settings: object) -> Config:
    return model | {"init_args": model["init_args"] | settings}


def _needs_refit(before: Procedure, after: Procedure) -> bool:
    """A recipe's statistics are the same after pretraining as they are from scratch."""
    if after.supervised and not before.supervised:
        return bool(before.split != after.model["init_args"]["statistics"])
    return _domain(before.split) != _domain(after.split)


def _domain(split: TrainingSplit) -> str:
    return split if split in FOREIGN_SPLITS else "target"
