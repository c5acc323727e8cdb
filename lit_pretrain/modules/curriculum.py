"""Which plans of a stack train which layers, and by which rule."""

import copy
from collections.abc import Mapping

from lit_pretrain.errors import about, require
from lit_pretrain.layers import Init, Layer, Network
from lit_pretrain.layers.block import Block
from lit_pretrain.modules.layer_plan import LayerPlan
from lit_pretrain.rules import ContrastiveDivergence, Rule, SolvedRule, UpdateRule


class Curriculum:
    """Refuses a combination without meaning as soon as the config is read.

    Attributes:
        plans: Those that train anything, from the bottom up, by the name of their own layer.
        spans: The layers that each of those trains.
        rules: The rule of each.
    """

    def __init__(self, layers: Mapping[str, LayerPlan]) -> None:
        require(layers, "Pretrainer needs at least one layer.")
        self._every, self._names = dict(layers), list(layers)
        self.spans: dict[str, list[str]] = {}
        for name, plan in layers.items():
            if plan.rule or plan.from_layer or not plan.layer.outside_weights:
                span = self._span(name, plan)
                for covered in span[:-1]:
                    require(
                        not (layers[covered].rule or layers[covered].from_layer),
                        f"Layer {covered} is trained with {name}, so it can't have its own rule.",
                    )
                    self.spans.pop(covered, None)
                self.spans[name] = span
        require(
            self.spans, "Every layer has outside weights and no rule, so none would be trained."
        )
        self.plans = {name: layers[name] for name in self.spans}
        self.rules: dict[str, Rule] = {}
        for name, plan in self.plans.items():
            rule = plan.rule or ContrastiveDivergence()
            # Layers that are given one rule mustn't share its chains or its parameters.
            self.rules[name] = copy.deepcopy(rule) if rule in self.rules.values() else rule
            with about(f"Layer {name}"):
                self._check(name, plan, rule)

    def layer(self, name: str, network: Network) -> Layer:
        """What the named plan trains in a built network: its layer, a view of it, or a block."""
        if len(span := self.spans[name]) > 1:
            return Block({own: network.layers[own] for own in span})
        return self.plans[name].as_trained(network.layers[name])

    def below(self, name: str) -> str | None:
        """The layer whose output the named plan trains on."""
        depth = self._names.index(self.spans[name][0])
        return self._names[depth - 1] if depth else None

    def fresh_weights(self, layer: str) -> Init | None:
        rules = (self.rules[name] for name, span in self.spans.items() if layer in span)
        return self._every[layer].init or next((rule.default_init for rule in rules), None)

    def _span(self, name: str, plan: LayerPlan) -> list[str]:
        up_to = self._names[: self._names.index(name) + 1]
        lowest = plan.from_layer or name
        require(lowest in up_to, f"Layer {name}'s from_layer must be one of {', '.join(up_to)}.")
        return up_to[up_to.index(lowest) :]

    def _check(self, name: str, plan: LayerPlan, rule: Rule) -> None:
        require(
            isinstance(rule, UpdateRule | SolvedRule),
            "its rule must subclass GradientRule, ClosedFormRule, UpdateRule or SolvedRule.",
        )
        is_block = len(self.spans[name]) > 1
        kind = Block if is_block else type(plan.layer)
        require(
            issubclass(kind, rule.layer_kind),
            f"{type(rule).__name__} trains one {rule.layer_kind.__name__}, and not "
            f"{'several layers' if is_block else f'a {kind.__name__}'}. Give it another rule.",
        )
        require(not (is_block and plan.patches), "several layers can't train on patches.")
        for own in self.spans[name]:
            rule.check(self._every[own].layer)
        below = self.below(name)
        require(below or plan.inputs == "means", "it has no layer below to take samples from.")
        if below and rule.layer_kind is not Layer:  # Any other rule takes its input as it comes.
            plan.layer.check_follows(self._every[below].layer)
