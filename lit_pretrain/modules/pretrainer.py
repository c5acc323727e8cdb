"""Greedy layer-wise pretraining, in one `fit`."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.datamodules.feed import Feed, unpack
from lit_pretrain.errors import ConfigError, DataError, require
from lit_pretrain.layers import RBM, Dense, Init, Network, Preprocessing
from lit_pretrain.layers.initialisation import SMALL_NORMAL
from lit_pretrain.modules import collapse, health
from lit_pretrain.modules.layer_plan import LayerPlan
from lit_pretrain.modules.optimisation import add_decay, rate_factor
from lit_pretrain.modules.stage import CACHE_BYTES, STEPS_BETWEEN_CHECKS, Stage
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ClosedFormRule, ContrastiveDivergence, GradientRule, Rule
from lit_pretrain.rules.rule import Statistics

# Lightning puts 1000 in place of a missing limit before a module can look.
UNSET_EPOCHS = (None, -1, 1000)
BATCHES_FOR_MEANS = 8


class Pretrainer(Stage):
    """Trains each layer without labels on the output of the frozen layers below it.

    The trainer's epochs are those of all the layers, one after another, so leave its
    `max_epochs` unset.

    Args:
        layers: From the bottom up, by name.
        preprocessing: Fitted on the data, and kept in the network.
        pretrained: A run whose layers are trained further.
        refit_preprocessing: Whether to fit that run's preprocessing to this data.
        split: The examples to train on.
        cache_bytes: The most memory to spend on keeping the frozen layers' output.
    """

    generative = True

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
        super().__init__(patterns, preprocessing, pretrained, refit_preprocessing, split)
        self.automatic_optimization = False
        self.plans, self.cache_bytes = dict(layers), cache_bytes
        self.rule_of: dict[str, Rule] = {}
        for name, plan in layers.items():
            rule = plan.rule or ContrastiveDivergence()
            # Layers that are given one rule mustn't share its chains or its parameters.
            self.rule_of[name] = copy.deepcopy(rule) if rule in self.rule_of.values() else rule
        self.rules = nn.ModuleList(self.rule_of.values())
        self._set_timetable({name: plan.epochs for name, plan in layers.items()})
        self.layer_name = ""
        self._statistics: Statistics = {}
        self._lowest_sigma: dict[str, Tensor] = {}
        self._check_plans()

    @property
    def local_epoch(self) -> int:
        return self.timetable[min(self.current_epoch, len(self.timetable) - 1)][1]

    @property
    def finishing_layer(self) -> bool:
        """Whether this is a layer's last epoch."""
        last = self.current_epoch + 1 == self.trainer.max_epochs
        stopping = self.trainer.should_stop or self.global_step == self.trainer.max_steps
        return stopping or last or self.local_epoch + 1 == self.epochs[self.layer_name]

    def fresh_weights(self, name: str) -> Init:
        return self.plans[name].init or SMALL_NORMAL

    def statistics_split(self) -> Split:
        return self.training_split

    def adapt(self, network: Network, feed: Feed, noise: Noise) -> None:
        for name, layer in network.layers.items():
            require(
                len(self.feeds) == 1 or self.rule_of[name].takes_replicas(layer),
                f"Layer {name} can't be pretrained in replicas, which need dense layers, "
                "plain contrastive divergence and a fixed sigma. Train one network at a time.",
            )
            require(
                layer.visible.describe() == self.plans[name].layer.visible.describe(),
                f"The pretrained run's layer {name} has other visible units than the config's.",
            )
            with _about_layer(name):
                self.rule_of[name].build(self.plans[name].as_trained(layer))

    def setup(self, stage: str) -> None:
        if stage == "fit":
            require(
                self.trainer.precision != "16-mixed",
                "Pretraining can't scale its gradients for 16-mixed precision. Use bf16-mixed.",
            )
            self._set_trainer_epochs()
            for rule in self.rule_of.values():
                rule.state = {}
            self._lowest_sigma = {}
            self.layer_name = ""  # A new fit has a new loader and new optimisers.
        super().setup(stage)

    def configure_optimizers(self) -> list[Optimizer]:
        return [
            plan.make_optimizer(self.network.layers[name], self.rule_of[name])
            for name, plan in self.plans.items()
        ]

    def on_train_epoch_start(self) -> None:
        name = self.timetable[self.current_epoch][0]
        if name != self.layer_name:
            self._begin_layer(name)
        self.begin_epoch(name)

    def training_step(self, batch: Any, batch_idx: int) -> None:
        layer, rule = self.layer, self.rule_of[self.layer_name]
        noise = self.step_noise.at(batch_idx)
        inputs = self._inputs(unpack(batch)[0], noise)
        if isinstance(rule, GradientRule):
            self._descend(layer, rule, layer.as_visible(inputs), batch_idx)
        elif isinstance(rule, ClosedFormRule):
            for key, share in rule.accumulate(layer, layer.as_visible(inputs)).items():
                self._statistics[key] = self._statistics.get(key, 0) + share
            if self.trainer.is_last_batch or batch_idx + 1 == self.trainer.num_training_batches:
                self._solve()
        if (batch_idx + 1) % STEPS_BETWEEN_CHECKS == 0:
            self.inspect(self._explosion)

    def on_train_epoch_end(self) -> None:
        self._solve()
        self.inspect(self._explosion)
        if len(self.members) == 1:
            error = health.reconstruction_error(
                self.layer, self.sample(self.network, self.feeds[0])
            )
            self.log(f"reconstruction_error_{self.layer_name}", error, prog_bar=True)
        if self.finishing_layer:
            self.inspect(self._fault_when_finished)
            for member in self.members:
                member.untrained.discard(self.layer_name)

    def rank_state(self) -> dict[str, Any]:
        rules = {name: rule.state for name, rule in self.rule_of.items()}
        own = {"rules": rules, "statistics": self._statistics, "lowest_sigma": self._lowest_sigma}
        return super().rank_state() | own

    def load_rank_state(self, state: dict[str, Any]) -> None:
        super().load_rank_state(state)
        self._statistics, self._lowest_sigma = state["statistics"], state["lowest_sigma"]
        for name, rule in self.rule_of.items():
            rule.state = state["rules"][name]

    @torch.no_grad()
    def sample(self, network: Network, feed: Feed) -> Tensor:
        """This rank's share of some of the input that the current layer trains on."""
        shared = feed.sample(self.training_split)
        return self.layer_input(network, shared[self.ranks.index % len(shared) :: self.ranks.count])

    @torch.no_grad()
    def layer_input(self, network: Network, raw: Tensor) -> Tensor:
        """What the current layer meets of raw input: the same at every call."""
        inputs = network.input_to(self.layer_name, raw)
        patches = self.plans[self.layer_name].patches
        return inputs if patches is None else replace(patches, count=1)(inputs, Noise(0))

    @property
    def layer(self) -> RBM:
        """The current layer, as it is trained."""
        return self._layer[0]  # In a list, it stays out of the checkpoint.

    def layer_of(self, member: Network) -> RBM:
        """The same in one replica."""
        return self.plans[self.layer_name].as_trained(member.layers[self.layer_name])

    def _begin_layer(self, name: str) -> None:
        self.layer_name, depth = name, list(self.plans).index(name)
        self._name_below = list(self.plans)[depth - 1] if depth else ""
        optimizers = self.optimizers()
        self._optimizer = optimizers[depth] if isinstance(optimizers, list) else optimizers
        rule, self._layer = self.rule_of[name], [self.layer_of(self.network)]
        if isinstance(rule, GradientRule):
            self._trained = rule.trained_parameters(self.layer)
        # In a single epoch the cache saves nothing, unless it gathers tiny steps into large ones.
        reused = self.epochs[name] > 1 and (depth > 0 or len(self.network.preprocessing) > 0)
        gathers = depth > 0 and isinstance(self.network.layers[self._name_below], Dense)
        self._cached = (reused or gathers) and self.serve_transformed(
            self.members, lambda network, inputs: network.input_to(name, inputs), self.cache_bytes
        )
        if depth:
            self.inspect(self._unsuitable_input)
        rule.start(self.layer)
        if self.plans[name].visible_bias == "data":
            for member, feed in zip(self.members, self.feeds, strict=True):
                batches = feed.samples(self.training_split, BATCHES_FOR_MEANS)
                member.layers[name].match_means(self.layer_input(member, b) for b in batches)

    @torch.no_grad()
    def _inputs(self, served: Tensor, noise: Noise) -> Tensor:
        means = served if self._cached else self.network.input_to(self.layer_name, served)
        plan = self.plans[self.layer_name]
        if plan.patches is not None:
            means = plan.patches(means, noise)
        if plan.inputs == "samples":
            return self.network.layers[self._name_below].sample_outputs(means, noise)
        return means

    def _descend(self, layer: RBM, rule: GradientRule, visible: Tensor, step: int) -> None:
        plan = self.plans[self.layer_name]
        gradients = rule.gradients(layer, visible, self.step_noise)
        if self.ranks.count > 1:
            gradients = self.ranks.sums(gradients, self.share(step))
        for name, parameter in self._trained.items():
            found = gradients.get(name)
            parameter.grad = None if found is None else found.to(parameter.dtype).contiguous()
        add_decay(layer.weight, plan.l1, l2=0.0)  # The optimiser applies L2 in its own pass.
        if plan.schedule != "constant":
            steps = int(self.trainer.num_training_batches)
            done = self.local_epoch * steps + step
            factor = rate_factor(plan.schedule, done, self.epochs[self.layer_name] * steps)
            for group in self._optimizer.param_groups:
                group["lr"] = group["initial_lr"] * factor
        if isinstance(sigma := layer.visible.sigma, Tensor):
            lowest = self._lowest_sigma.get(self.layer_name, sigma)
            self._lowest_sigma[self.layer_name] = sigma.minimum(lowest).detach()
        self._optimizer.step()
        layer.visible.constrain()

    def _solve(self) -> None:
        rule = self.rule_of[self.layer_name]
        if isinstance(rule, ClosedFormRule) and self._statistics:
            rule.solve(self.layer, self.ranks.sums(self._statistics))
            self._statistics = {}

    def _diverged(self, symptom: str | None) -> str | None:
        name = self.layer_name
        return symptom and (
            f"Layer {name} diverged in epoch {self.local_epoch + 1}: {symptom}. "
            f"Lower {name}.lr, or standardise its input."
        )

    def _explosion(self, network: Network, feed: Feed) -> str | None:
        return self._diverged(health.explosion(network.layers[self.layer_name]))

    def _fault_when_finished(self, network: Network, feed: Feed) -> str | None:
        name, layer, inputs = self.layer_name, self.layer_of(network), self.sample(network, feed)
        if health.is_dead(layer, inputs):
            return health.death_notice(name, f"{name}.lr")
        if isinstance(rule := self.rule_of[name], ClosedFormRule):
            return None
        symptom = health.runaway_reconstruction(layer, inputs)
        if not symptom and (lowest := self._lowest_sigma.get(name)) is not None:
            symptom = health.runaway_sigma(layer, inputs, float(lowest.max()), rule.corruption)
        if symptom or not rule.follows_likelihood:
            return self._diverged(symptom)
        steps = min(self.global_step, (self.local_epoch + 1) * self.trainer.num_training_batches)
        symptom = collapse.shortfall(layer, inputs, self.plans[name], int(steps))
        return symptom and (
            f"Layer {name} failed: {symptom}. Its chains haven't kept up with its weights. "
            f"Lower {name}.lr, set {name}.schedule to linear, or raise the rule's steps."
        )

    def _unsuitable_input(self, network: Network, feed: Feed) -> str | None:
        name = self.layer_name
        try:
            health.check_input(name, network.layers[name].visible, [self.sample(network, feed)])
        except DataError as error:
            return str(error)
        return None

    def _set_timetable(self, epochs: dict[str, int]) -> None:
        self.epochs = epochs
        self.timetable = [(name, epoch) for name in epochs for epoch in range(epochs[name])]

    def _set_trainer_epochs(self) -> None:
        loop = self.trainer.fit_loop
        if self.trainer.fast_dev_run:  # type: ignore[attr-defined]
            self._set_timetable(dict.fromkeys(self.plans, 1))
            loop.max_epochs, loop.epoch_loop.max_steps = None, -1
        elif any(plan.min_steps for plan in self.plans.values()):
            batches = len(self.trainer.datamodule.train_dataloader())  # type: ignore[attr-defined]
            self._set_timetable({n: plan.epochs_of(batches) for n, plan in self.plans.items()})
        needed = len(self.timetable)
        limit = needed if loop.max_epochs in UNSET_EPOCHS else min(loop.max_epochs or 0, needed)
        missed = self.plans.keys() - {name for name, _ in self.timetable[:limit]}
        require(
            not missed,
            f"trainer.max_epochs is {limit}, which would leave {', '.join(sorted(missed))} "
            f"untrained: the layers need {needed} epochs together. Leave it unset, and set "
            "model.layers.NAME.epochs.",
        )
        loop.max_epochs = limit

    def _check_plans(self) -> None:
        require(self.plans, "Pretrainer needs at least one layer.")
        for name, plan in self.plans.items():
            with _about_layer(name):
                rule = self.rule_of[name]
                require(
                    isinstance(rule, GradientRule | ClosedFormRule),
                    "its rule must subclass GradientRule or ClosedFormRule.",
                )
                rule.check(plan.layer)
        bottom, plan = next(iter(self.plans.items()))
        require(plan.inputs == "means", f"Layer {bottom} has no layer below to take samples from.")
        for (lower, below), (upper, above) in pairwise(self.plans.items()):
            gives, takes = below.layer.hidden, above.layer.visible
            require(
                takes.support[0] <= gives.support[0] and gives.support[1] <= takes.support[1],
                f"Layer {upper}'s {type(takes).__name__} visible units can't model the output of "
                f"{lower}'s {type(gives).__name__} hidden units. Use the same kind for both.",
            )


@contextmanager
def _about_layer(name: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"Layer {name}: {error}") from None
