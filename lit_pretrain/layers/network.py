"""The one network that lasts from pretraining to deployment."""

import copy
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from lit_pretrain.errors import DataError, about, require
from lit_pretrain.layers.familiarity import Familiarity
from lit_pretrain.layers.head import Head, RegressionHead
from lit_pretrain.layers.initialisation import SMALL_NORMAL, Init
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.layer import Layer
from lit_pretrain.layers.part import Description, Shape, format_shape
from lit_pretrain.layers.preprocessing.steps import Preprocessing, Standardisation
from lit_pretrain.layers.preprocessing.table_encoding import TableEncoding
from lit_pretrain.noise import Noise

# Noise or resampling may take a pixel past 1, but only a missing division takes it past this.
BRIGHTEST = 16

Batches = Callable[[], Iterable[Tensor]]
"""Starts a new pass over some inputs each time that it is called."""


class Network(nn.Module):
    """Raw input → preprocessing → layers → features → head → logits.

    The layers and the preprocessing that it is given are patterns: it builds its own from their
    settings, whose weights are yet to be initialised.

    Attributes:
        classes: The name of each logit. Empty without a head, when the output is the features.
            In a regression, the name of the quantity.
        input_format: What the raw input stands for.
        class_offsets: If the classes are uneven, what is added to the head's scores to give
            logits at the real class shares. Otherwise empty.
        sharpness: What the scores are multiplied by first, if a study has calibrated them.
        margins: Of a quantity's prediction interval, as (value, margin) at the least and at the
            greatest value that a study measured it on.
        familiarity: Tells input that is unlike the training data, if a study has fitted it.
        symmetries: Which of `flips` and `turns` a probe has found to help.
        untrained: The layers that hold nothing but their initial weights.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        layers: Mapping[str, Layer],
        preprocessing: Sequence[Preprocessing] = (),
    ) -> None:
        super().__init__()
        self.layers: dict[str, Layer] = {}
        self.stack = nn.ModuleDict()
        self.feature_scaling: Standardisation | None = None
        self.head: Head | None = None
        self.classes: list[str] = []
        self.class_offsets: list[float] = []
        self.sharpness = 1.0
        self.margins: list[list[float]] = []
        self.familiarity: Familiarity | None = None
        self.symmetries: list[str] = []
        self.untrained = set(layers)
        shape = self.input_shape = tuple(input_shape)
        self.input_format = InputFormat(shape, "raw")
        self.preprocessing = nn.Sequential(*(step.fresh() for step in preprocessing))
        for step in self.preprocessing_steps:
            step.build(shape)
            shape = step.output_shape
        for name, pattern in layers.items():
            shape = self._add_layer(name, pattern.fresh(), shape)
        self.feature_shape = shape

    @classmethod
    def for_format(
        cls, input_format: InputFormat, layers: Mapping[str, Layer], steps: Sequence[Preprocessing]
    ) -> "Network":
        """A network that knows what its input stands for, and first encodes it if it is a table."""
        encoding = [TableEncoding.of(input_format)] if input_format.values == "table" else []
        network = cls(input_format.shape, layers, [*encoding, *steps])
        network.input_format = input_format
        return network

    @property
    def preprocessing_steps(self) -> list[Preprocessing]:
        return [step for step in self.preprocessing if isinstance(step, Preprocessing)]

    def shape_for(self, after_preprocessing: bool) -> Shape:
        """Of an example, before or after the preprocessing."""
        steps = self.preprocessing_steps
        return steps[-1].output_shape if steps and after_preprocessing else self.input_shape

    @property
    def regression(self) -> bool:
        return isinstance(self.head, RegressionHead)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) → logits, a quantity, or without a head the features."""
        return self.logits_from(self.scores(inputs))

    def logits_from(self, scores: Tensor) -> Tensor:
        scores = scores if self.sharpness == 1 else self.sharpness * scores
        if not self.class_offsets:
            return scores
        # As plain numbers, they tie no export to a device.
        pairs = zip(scores.unbind(1), self.class_offsets, strict=True)
        return torch.stack([score + offset for score, offset in pairs], 1)

    def scores(self, inputs: Tensor) -> Tensor:
        """The same before calibration. The greatest is the class that serves the metric."""
        self.check_input(inputs)
        return self.scores_from(self.input_to(None, inputs))

    def scores_from(self, top: Tensor) -> Tensor:
        """The same from the top layer's output."""
        features = top if self.feature_scaling is None else self.feature_scaling(top)
        outputs: Tensor = features if self.head is None else self.head(features)
        return outputs.contiguous()

    def forget_calibration(self) -> "Network":
        """Further training outdates all that a study has measured of it."""
        self.sharpness, self.margins, self.familiarity = 1.0, [], None
        return self

    def check_input(self, inputs: Tensor) -> None:
        if tuple(inputs.shape[1:]) != self.input_shape:
            raise DataError(
                f"The model takes batches of N×{format_shape(self.input_shape)}, "
                f"not {format_shape(inputs.shape)}."
            )
        if not inputs.is_floating_point():
            raise DataError(f"The model takes floats (images in [0, 1]), not {inputs.dtype}.")
        is_eager = not torch.compiler.is_compiling()
        if is_eager and self.input_format.are_pixels and (inputs > BRIGHTEST).any():
            raise DataError(f"The model takes pixels in [0, 1], not up to {inputs.max():.4g}.")

    def preprocess(self, inputs: Tensor) -> Tensor:
        prepared: Tensor = self.preprocessing(inputs.to(next(self.parameters())))
        return prepared

    def input_to(self, name: str | None, inputs: Tensor) -> Tensor:
        """What raw input has become when it reaches the named layer, or the top of the stack."""
        return self.ascend(name, self.preprocess(inputs))

    def ascend(self, name: str | None, state: Tensor) -> Tensor:
        """The same from input that has been preprocessed."""
        for below, layer in self.layers.items():
            if below == name:
                break
            state = layer(state)
        return state

    def features(self, inputs: Tensor) -> Tensor:
        top = self.input_to(None, inputs)
        return top if self.feature_scaling is None else self.feature_scaling(top)

    @torch.no_grad()
    def fit_preprocessing(self, batches: Batches) -> None:
        """Fit each step to what the steps before it make of the data."""
        like = next(self.parameters())
        for index, step in enumerate(self.preprocessing_steps):
            earlier = self.preprocessing[:index]
            step.fit(earlier(batch.to(like)) for batch in batches())

    def add_head(
        self, classes: Sequence[str], scale_features: bool = False, regression: bool = False
    ) -> Head:
        """Give the stack a new head, whose weights are zero."""
        for layer in self.layers.values():
            layer.make_feed_forward()
        self.classes, self.class_offsets = list(classes), []
        shape = self.feature_shape
        self.head = RegressionHead(shape) if regression else Head(shape, len(classes))
        self.feature_scaling = Standardisation(floor=1.0) if scale_features else None
        if self.feature_scaling is not None:
            self.feature_scaling.build(self.feature_shape)
        return self.head

    def part(self, name: str) -> nn.Module:
        """A layer, the `head`, or a layer's own part by its dotted name."""
        outer, _, inner = name.partition(".")
        parts: dict[str, nn.Module] = {**self.layers, **({"head": self.head} if self.head else {})}
        is_known = name in parts or (inner and outer in self.layers)
        require(is_known, f"No layer is named {name}. The network has {', '.join(parts)}.")
        with about(f"Layer {outer}"):
            return self.layers[outer].part(inner) if inner else parts[name]

    def reinitialise(self, names: Iterable[str], init: Init | None, noise: Noise) -> None:
        """Give the named layers or parts, or the `head`, fresh weights."""
        for name in names:
            part, (outer, _, inner) = self.part(name), name.partition(".")
            if isinstance(part, Head):
                part.reset(init or SMALL_NORMAL, noise.fork(name))
            else:
                self.layers[outer].reset_part(inner, init, noise.fork(name))
            self.untrained |= {outer} & self.layers.keys()

    def reads_input_through(self, name: str) -> bool:
        """Whether the named layer or part holds the weights that meet the input."""
        outer, _, inner = name.partition(".")
        is_bottom = outer == next(iter(self.layers), None)
        return is_bottom and (not inner or self.layers[outer].reads_input_through(inner))

    def unfreeze(self) -> "Network":
        """Have every parameter learn, but for those that a layer keeps fixed."""
        self.requires_grad_()
        for layer in self.layers.values():
            for parameter in layer.fixed_parameters():
                parameter.requires_grad_(False)
        return self

    def decayed_weights(self) -> list[nn.Parameter]:
        weights = [weight for layer in self.layers.values() for weight in layer.decayed_weights()]
        return weights if self.head is None else [*weights, self.head.weight]

    @property
    def configured_steps(self) -> list[Preprocessing]:
        """The preprocessing that a config names. A table's encoding is added by itself."""
        return [step for step in self.preprocessing_steps if not isinstance(step, TableEncoding)]

    def with_preprocessing(self, preprocessing: nn.Sequential) -> "Network":
        """A view of the same layers and head, behind other preprocessing."""
        view = copy.copy(self)
        view._modules = self._modules | {"preprocessing": preprocessing}
        return view

    def with_new_bottom(self, input_format: InputFormat, replaced: Collection[str]) -> "Network":
        """A stack for other input. Of the lowest layer it keeps only what isn't replaced."""
        resized = Network.for_format(input_format, self.layers, self.configured_steps)
        resized.to(next(self.parameters()).dtype)
        bottom = next(iter(self.layers))
        parts = [name.partition(".")[2] for name in replaced if name.startswith(f"{bottom}.")]
        for name, layer in resized.layers.items():
            if name != bottom or bottom not in replaced:
                with about(f"Layer {name}"):
                    layer.copy_weights(self.layers[name], parts if name == bottom else ())
        resized.untrained = self.untrained | {bottom}
        return resized

    def describe(self) -> Description:
        """All but the tensors, as plain data."""
        return {
            "input": self.input_format.describe(),
            "preprocessing": [step.describe() for step in self.preprocessing_steps],
            "layers": {name: layer.describe() for name, layer in self.layers.items()},
            "untrained": sorted(self.untrained),
            "classes": self.classes,
            "class_offsets": self.class_offsets,
            "sharpness": self.sharpness,
            "margins": self.margins,
            "familiarity": self.familiarity and self.familiarity.describe(),
            "symmetries": self.symmetries,
            "regression": self.regression,
            "batch_norm": [
                name for name, layer in self.layers.items() if layer.has_added_batch_norm
            ],
            "scale_features": self.feature_scaling is not None,
        }

    @classmethod
    def rebuild(cls, description: Description, tensors: Mapping[str, Tensor]) -> "Network":
        """The inverse of `describe` and `state_dict`."""
        input_format = InputFormat.rebuild(description["input"])
        network = cls(
            input_format.shape,
            {name: Layer.rebuild(layer) for name, layer in description["layers"].items()},
            [Preprocessing.rebuild(step) for step in description["preprocessing"]],
        )
        network.input_format, network.untrained = input_format, set(description["untrained"])
        if description["classes"]:
            network.add_head(
                description["classes"], description["scale_features"], description["regression"]
            )
        # What an earlier format lacks keeps its default.
        for name in ("class_offsets", "symmetries", "margins"):
            setattr(network, name, list(description.get(name, ())))
        network.sharpness = float(description.get("sharpness", 1.0))
        if settings := description.get("familiarity"):
            network.familiarity = Familiarity(**settings)
        for name in description["batch_norm"]:
            network.layers[name].add_batch_norm()
        network.load_state_dict({name: t.clone() for name, t in tensors.items()}, assign=True)
        return network

    def _add_layer(self, name: str, layer: Layer, input_shape: Shape) -> Shape:
        require(
            re.fullmatch(r"\w[\w-]*", str(name))
            and name != "head"
            and not hasattr(self.stack, name),
            f"{name!r} can't name a layer. Use a name such as h1 or conv1.",
        )
        with about(f"Layer {name}"):
            layer.build(input_shape)
        self.layers[name] = self.stack[name] = layer
        return layer.output_shape
