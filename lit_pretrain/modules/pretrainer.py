"""Greedy layer-wise pretraining, in one `fit`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lit_pretrain.datamodules.adapters import DataAdapter, unpack
from lit_pretrain.datamodules.base import TrainingSplit
from lit_pretrain.errors import DataError, about, require
from lit_pretrain.layers import Init, Layer, Network, Preprocessing
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules import health
from lit_pretrain.modules.batches import CACHE_BYTES
from lit_pretrain.modules.curriculum import Curriculum
from lit_pretrain.modules.layer_plan import LayerPlan
from lit_pretrain.modules.optimisation import add_decay, rate_factor
from lit_pretrain.modules.stage_module import STEPS_BETWEEN_CHECKS, StageModule
from lit_pretrain.noise import Noise
from lit_pretrain.rules import SolvedRule, UpdateRule
from lit_pretrain.rules.rule import Statistics, Training
from lit_pretrain.runtime import bursts, lightning_internals
from lit_pretrain.transforms.transform import augmented

BATCHES_FOR_MEANS = 8


class Pretrainer(StageModule):
    """Trains each layer without labels on the output of the frozen layers below it.

    This is the greedy scheme of Hinton, Osindero and Teh (2006), as Haavisto (2016) applies it to
    convolutions. The trainer's epochs are those of all the layers, one after another, so leave its
    `max_epochs` unset.

    Args:
        layers: From the bottom up, by name.
        preprocessing: Fitted on the data, and kept in the network.
        pretrained: A run whose layers are trained further.
        refit_preprocessing: Whether to fit that run's preprocessing to this data.
        split: The examples to train on.
        cache_bytes: The most memory to spend on keeping the frozen layers' output.

    Attributes:
        plans: Those that train anything, by their layer's name. Likewise `rule_of` and `epochs`.
        layer_name: That of the current plan.
    """

    supervised = False
    takes_replicas = True

    def __init__(
        self,
        layers: dict[str, LayerPlan],
        preprocessing: list[Preprocessing] | None = None,
        pretrained: str | Path | None = None,
        refit_preprocessing: bool = False,
        split: TrainingSplit = "unlabelled",
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        patterns = {name: plan.layer for name, plan in layers.items()}
        super().__init__(patterns, preprocessing, pretrained, refit_preprocessing, split, split)
        self.automatic_optimization = False
        self.curriculum, self.cache_bytes = Curriculum(layers), cache_bytes
        self.plans, self.rule_of = self.curriculum.plans, self.curriculum.rules
        self.rules = nn.ModuleList(self.rule_of.values())
        self._set_timetable({name: plan.epochs for name, plan in self.plans.items()})
        self.layer_name = ""
        self._statistics: Statistics = {}
        self._losses: list[Tensor] = []

    @property
    def local_epoch(self) -> int:
        return self.timetable[min(self.current_epoch, len(self.timetable) - 1)][1]

    @property
    def finishing_layer(self) -> bool:
        """Whether this is a layer's last epoch."""
        last = self.current_epoch + 1 == self.trainer.max_epochs
        stopping = self.trainer.should_stop or self.global_step == self.trainer.max_steps
        return stopping or last or self.local_epoch + 1 == self.epochs[self.layer_name]

    @property
    def smallest_batch(self) -> int:
        layers = [self.curriculum.layer(name, self.network).smallest_batch for name in self.plans]
        return max(*layers, *(rule.smallest_batch for rule in self.rule_of.values()))

    def fresh_weights(self, name: str) -> Init | None:
        return self.curriculum.fresh_weights(name)

    def is_trained(self, layer: str) -> bool:
        return layer in self.curriculum.spans.get(self.layer_name, ())

    def frozen_parts(self) -> list[nn.Module]:
        return [layer for name, layer in self.network.layers.items() if not self.is_trained(name)]

    def replicated_parts(self) -> Iterator[tuple[str, object]]:
        yield from super().replicated_parts()
        for name, rule in self.rule_of.items():
            yield f"Layer {name}", rule
            yield f"Layer {name}", self.curriculum.layer(name, self.members[0])

    def adapt(self, network: Network, adapter: DataAdapter, noise: Noise) -> None:
        for name, rule in self.rule_of.items():
            with about(f"Layer {name}"), noise.fork("rule", name).as_global():
                network.layers[name].check_continues(self.plans[name].layer)
                for transform in chain.from_iterable(rule.views_for(network.input_format)):
                    transform.check(network.shape_for(transform.after_preprocessing))
                rule.build(self.curriculum.layer(name, network))

    def setup(self, stage: str) -> None:
        if stage == "fit":
            require(
                self.trainer.precision != "16-mixed",
                "Pretraining can't scale its gradients for 16-mixed precision. Use bf16-mixed.",
            )
            for rule in self.rule_of.values():
                rule.state = {}
            self.layer_name = ""  # A new fit has a new loader and new optimisers.
        super().setup(stage)
        if stage == "fit":
            self._set_trainer_epochs()

    def configure_optimizers(self) -> list[Optimizer]:
        return [
            plan.make_optimizer(self.curriculum.layer(name, self.network), self.rule_of[name])
            for name, plan in self.plans.items()
        ]

    def on_train_epoch_start(self) -> None:
        name = self.timetable[self.current_epoch][0]
        if name != self.layer_name:
            self._begin_layer(name)
        self.begin_epoch(name)
        self._in_bursts = self.batches is not None and bursts.go_unnoticed(self, Pretrainer)

    def training_step(self, batch: Any, batch_idx: int) -> None:
        first = unpack(batch)[0], batch_idx
        for served, index in bursts.steps(self.trainer, *first) if self._in_bursts else [first]:
            self._step(served, index)

    def _step(self, served: Tensor, batch_idx: int) -> None:
        layer, rule = self.layer, self.rule_of[self.layer_name]
        inputs = rule.arrange(layer, self._inputs(served, self.step_noise.at(batch_idx)))
        if isinstance(rule, UpdateRule):
            self._descend(layer, rule, inputs, batch_idx)
        elif isinstance(rule, SolvedRule):
            for key, share in rule.accumulate(layer, inputs).items():
                self._statistics[key] = self._statistics.get(key, 0) + share
            if self.trainer.is_last_batch or batch_idx + 1 == self.trainer.num_training_batches:
                self._solve()
        if (batch_idx + 1) % STEPS_BETWEEN_CHECKS == 0:
            self.inspect(self._explosion)

    def on_train_epoch_end(self) -> None:
        self._solve()
        self.inspect(self._explosion)
        if len(self.members) == 1:
            with looking(self.network):
                found = self.layer.measures(self.sample(self.network, self.adapters[0]))
            # A layer's own measures say little of a rule that is for any layer.
            if self._losses and (not found or self.rule_of[self.layer_name].layer_kind is Layer):
                found |= {"loss": torch.stack(self._losses).mean()}
            for measure, value in found.items():
                self.log(f"{measure}_{self.layer_name}", value, prog_bar=True)
        self._losses.clear()
        if self.finishing_layer:
            self.inspect(self._fault_when_finished)
            for member in self.members:
                member.untrained.difference_update(self.curriculum.spans[self.layer_name])

    def rank_state(self) -> dict[str, Any]:
        rules = {name: rule.state for name, rule in self.rule_of.items()}
        return super().rank_state() | {"rules": rules, "statistics": self._statistics}

    def load_rank_state(self, state: dict[str, Any]) -> None:
        super().load_rank_state(state)
        self._statistics = state["statistics"]
        for name, rule in self.rule_of.items():
            rule.state = state["rules"][name]

    @torch.no_grad()
    def sample(self, network: Network, adapter: DataAdapter) -> Tensor:
        """This rank's share of some of the input that the current layer trains on."""
        shared = adapter.sample(self.training_split)
        return self.layer_input(network, shared[self.ranks.index % len(shared) :: self.ranks.count])

    @torch.no_grad()
    def layer_input(self, network: Network, raw: Tensor) -> Tensor:
        """What the current layer meets of raw input: the same at every call."""
        inputs = network.input_to(self._lowest, raw)
        patches = self.plans[self.layer_name].patches
        return inputs if patches is None else replace(patches, count=1)(inputs, Noise(0))

    @property
    def layer(self) -> Layer:
        """The current layer, as it is trained."""
        return self._layer[0]  # In a list, it stays out of the checkpoint.

    def layer_of(self, member: Network) -> Layer:
        """The same in one replica."""
        return self.curriculum.layer(self.layer_name, member)

    def _begin_layer(self, name: str) -> None:
        self.layer_name, self._lowest = name, self.curriculum.spans[name][0]
        self._below = self.curriculum.below(name)
        self.train()
        optimizers, place = self.optimizers(), list(self.plans).index(name)
        self._optimizer = optimizers[place] if isinstance(optimizers, list) else optimizers
        rule, self._layer = self.rule_of[name], [self.layer_of(self.network)]
        self._decayed = self.layer.decayed_weights()
        if isinstance(rule, UpdateRule):
            self._trained = rule.trained_parameters(self.layer)
        self._views = rule.views_for(self.network.input_format)
        self._cached = self._cache_input()
        if self._below:
            self.inspect(self._unsuitable_input)
        rule.start(self.layer)
        if self.plans[name].starts_at_means:
            for member, adapter in zip(self.members, self.adapters, strict=True):
                batches = adapter.samples(self.training_split, BATCHES_FOR_MEANS)
                member.layers[name].match_means(self.layer_input(member, b) for b in batches)

    def _cache_input(self) -> bool:
        """In a single epoch that saves nothing, unless it gathers tiny products into large ones."""
        has_work = self._below or len(self.network.preprocessing) > 0
        is_reused = self.epochs[self.layer_name] > 1 and has_work
        gathers = self._below and len(self.network.layers[self._below].output_shape) == 1
        pays = (is_reused or gathers) and not self._views

        def frozen(network: Network, inputs: Tensor) -> Tensor:
            return network.input_to(self._lowest, inputs)

        budget = self.cache_bytes if pays else 0
        return self.batches is not None and self.batches.serve(self.members, frozen, budget)

    @torch.no_grad()
    def _inputs(self, served: Tensor, noise: Noise) -> Tensor:
        network, plan = self.network, self.plans[self.layer_name]
        if views := self._views:
            raw = served.to(next(network.parameters()).dtype)
            each = [augmented(raw.clone(), view, network.preprocess, noise) for view in views]
            means = network.ascend(self._lowest, torch.cat(each))
        else:
            means = served if self._cached else network.input_to(self._lowest, served)
        if plan.patches is not None:
            means = plan.patches(means, noise)
        if plan.inputs == "samples" and self._below:
            return network.layers[self._below].sample_outputs(means, noise)
        return means

    def _descend(self, layer: Layer, rule: UpdateRule, inputs: Tensor, step: int) -> None:
        plan = self.plans[self.layer_name]
        if self.ranks.count > 1:
            rule.share = self.share(step)
        gradients = rule.gradients(layer, inputs, self.step_noise)
        if rule.latest_loss is not None:
            self._losses.append(rule.latest_loss)
        if self.ranks.count > 1:
            gradients = self.ranks.sums(gradients, rule.share)
        for name, parameter in self._trained.items():
            found = gradients.get(name)
            parameter.grad = None if found is None else found.to(parameter.dtype).contiguous()
        for weight in self._decayed if plan.l1 else ():
            add_decay(weight, plan.l1, l2=0.0)  # The optimiser applies L2 in its own pass.
        if plan.schedule != "constant":
            steps = int(self.trainer.num_training_batches)
            done = self.local_epoch * steps + step
            factor = rate_factor(plan.schedule, done, self.epochs[self.layer_name] * steps)
            for group in self._optimizer.param_groups:
                group["lr"] = group["initial_lr"] * factor
        rule.before_update(layer)
        if self._in_bursts:
            lightning_internals.step_without_hooks(self.trainer, self._optimizer)
        else:
            self._optimizer.step()
        rule.after_update(layer)

    def _solve(self) -> None:
        rule = self.rule_of[self.layer_name]
        if isinstance(rule, SolvedRule) and self._statistics:
            rule.solve(self.layer, self.ranks.sums(self._statistics))
            self._statistics = {}

    def _training(self) -> Training:
        name, epoch = self.layer_name, self.local_epoch + 1
        plan, steps = (
            self.plans[name],
            min(self.global_step, epoch * self.trainer.num_training_batches),
        )
        make_optimizer = partial(plan.make_optimizer, rule=self.rule_of[name])
        return Training(
            name, epoch, int(steps), make_optimizer, partial(rate_factor, plan.schedule)
        )

    def _explosion(self, network: Network, adapter: DataAdapter) -> str | None:
        symptom = health.explosion(self.layer_of(network))
        return symptom and self._training().diverged(symptom)

    def _fault_when_finished(self, network: Network, adapter: DataAdapter) -> str | None:
        name, layer, inputs = self.layer_name, self.layer_of(network), self.sample(network, adapter)
        if health.is_dead(layer, inputs):
            return health.death_notice(name, f"{name}.lr")
        return self.rule_of[name].fault(layer, inputs, self._training())

    def _unsuitable_input(self, network: Network, adapter: DataAdapter) -> str | None:
        check = network.layers[self._lowest].input_check()
        try:
            health.check_input(self._lowest, check, [self.sample(network, adapter)])
        except DataError as error:
            return str(error)
        return None

    def _set_timetable(self, epochs: dict[str, int]) -> None:
        self.epochs = epochs
        self.timetable = [(name, epoch) for name in epochs for epoch in range(epochs[name])]

    def _set_trainer_epochs(self) -> None:
        if lightning_internals.setting(self.trainer, "fast_dev_run"):
            self._set_timetable(dict.fromkeys(self.plans, 1))
        elif any(plan.min_steps for plan in self.plans.values()):
            batches = len(self.batches or self.adapters[0].data.train_dataloader())
            self._set_timetable({n: plan.epochs_of(batches) for n, plan in self.plans.items()})
        needed = len(self.timetable)
        limit = lightning_internals.limit_epochs(self.trainer, needed)
        missed = self.plans.keys() - {name for name, _ in self.timetable[:limit]}
        require(
            not missed,
            f"trainer.max_epochs is {limit}, which would leave {', '.join(sorted(missed))} "
            f"untrained: the layers need {needed} epochs together. Leave it unset, and set "
            "model.layers.NAME.epochs.",
        )
