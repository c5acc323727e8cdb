import inspect
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lit_pretrain.errors import ConfigError, require
from lit_pretrain.layers.backbones import hub, models
from lit_pretrain.layers.backbones.kernels import fast_kernels
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.looking import looking
from lit_pretrain.layers.module_layer import ModuleLayer
from lit_pretrain.layers.part import Description, Shape, format_shape
from lit_pretrain.layers.precision import fast_precision
from lit_pretrain.layers.preprocessing.resize import LARGEST_SIDE, Resize
from lit_pretrain.noise import Noise

USUAL_SIZE, MOST_DEPTHS = 224, 64


class Backbone(ModuleLayer):
    """Any model in timm, without its head: (batch, channels, height, width) → (batch, features).

    It resizes and normalises its own input. Grey images become colour. For any other number of
    channels the stem's weights are spread over them, unless the part `stem` is reinitialised.

    Args:
        name: Its plain name in timm.
        weights: A safetensors or PyTorch file, in place of the download from Hugging Face.
        pretrained: Whether it starts from those weights, or from random ones.
        size: The side of the square that it sees. By default that of its weights, up to 224.
        depths: At how many evenly spaced depths its features are read and joined, the top included.
        crop: The share of each side that it looks at, around the centre. A probe may choose it.
        normalise: Whether the input is pixels in [0, 1]. If not, it should be standardised.

    Attributes:
        depth_spans: Where each depth's features lie in the output, by a name for that depth.

    Example:
        >>> layer = Backbone("resnet18", pretrained=False, size=64, depths=2)
        >>> layer.build((1, 28, 28))
        >>> layer.output_shape
        (768,)
    """

    module: Any
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        name: str,
        weights: str | None = None,
        pretrained: bool = True,
        size: int | None = None,
        depths: int = 1,
        crop: float = 1.0,
        normalise: bool = True,
    ) -> None:
        super().__init__()
        self._expects = expects = hub.settings_of(name)
        self.size = size or min(expects.input_size[-1], USUAL_SIZE)
        require(1 <= self.size <= LARGEST_SIDE, f"size must be from 1 to {LARGEST_SIDE:,}.")
        require(1 <= depths <= MOST_DEPTHS, f"depths must be from 1 to {MOST_DEPTHS}.")
        self.name, self.depths, self.normalise = name, depths, normalise
        self.resize = Resize(self.size, crop)
        self.outside_weights = (weights or name) if pretrained else None
        self.download = name if pretrained and not weights else None

    def build(self, input_shape: Shape) -> None:
        require(
            len(input_shape) == 3,
            f"a backbone takes images, but its input is {format_shape(input_shape)}.",
        )
        self.resize.build(input_shape)
        channels = 3 if input_shape[0] == 1 else input_shape[0]
        for buffer, values in (("mean", self._expects.mean), ("deviation", self._expects.std)):
            own = torch.tensor(values).view(-1, 1, 1)
            fitting = own if len(own) == channels else own.mean().repeat(channels, 1, 1)
            self.register_buffer(buffer, fitting, persistent=False)
        self._seen_shape = channels, self.size, self.size
        try:
            super().build(input_shape)
        except (AssertionError, RuntimeError, ValueError) as error:
            raise ConfigError(f"{self.name} can't take {self.size} pixels: {error}") from None

    def create(self, input_shape: Shape) -> nn.Module:
        module: nn.Module = models.create(self.name, self._seen_shape)
        return module

    def forward(self, inputs: Tensor) -> Tensor:
        images = self.resize(inputs).expand(-1, self._seen_shape[0], -1, -1)
        if self.normalise:
            images = (images - self.mean) / self.deviation
        if not torch.compiler.is_compiling():  # An export's layout is its runtime's business.
            images = images.contiguous(memory_format=torch.channels_last)
        precision = fast_precision(images.device) if self.training else nullcontext()
        with precision, fast_kernels(self.module, images):
            return torch.cat(self._features_by_depth(images), 1).to(inputs.dtype)

    def initialise(self, init: Init | None, noise: Noise) -> None:
        if self.outside_weights is None:
            super().initialise(init, noise)
        elif not self.download:
            file = Path(self.outside_weights).expanduser()
            require(file.is_file(), f"The backbone's weights, {file}, aren't a file.")
            self._load(str(file))
        elif hub.downloads_are_off.get():
            hub.repository_of(self.name)
        else:
            self._load(hub.weights_file(self.name))

    def describe(self) -> Description:
        description = super().describe()
        description["init_args"]["crop"] = self.resize.crop
        return description

    def architecture(self) -> dict[str, Any]:
        """Whatever its weights came from, and whichever crop a probe has chosen."""
        settings = super().architecture()
        return {k: v for k, v in settings.items() if k not in ("weights", "pretrained", "crop")}

    def path_of(self, part: str) -> str:
        """`stem` names the first convolution of a model that has no part of that name."""
        if part != "stem" or hasattr(self.module, "stem"):
            return part
        first = self._expects.first_conv or ""
        return str(first if isinstance(first, str) else first[0]) or part

    def _load(self, file: str) -> None:
        self.module.load_state_dict(models.weights_in(file, self.name, self._seen_shape))

    def _blank(self) -> nn.Module:
        module: nn.Module = models.blank(self.name, self._seen_shape)
        return module

    def _traced(self) -> tuple[Shape, str]:
        """timm's models keep a batch's examples apart, so one image shows all that is needed."""
        can_look_inside = hasattr(self.module, "forward_intermediates")
        count = len(getattr(self.module, "feature_info", ())) if can_look_inside else 0
        steps = range(1, self.depths + 1) if count and self.depths > 1 else ()
        self._taps = sorted({max(round(count * step / self.depths), 1) - 1 for step in steps})
        example = torch.zeros(1, *self._seen_shape)
        with looking(self):
            widths = [f.shape[1] for f in self._features_by_depth(example)]
        names = [f"depth {tap + 1} of {count}" for tap in self._taps] or ["the top"]
        ends = torch.tensor(widths).cumsum(0).tolist()
        spans = zip(names, widths, ends, strict=True)
        self.depth_spans = {name: slice(end - width, end) for name, width, end in spans}
        return (ends[-1],), self.path_of("stem")

    def _features_by_depth(self, images: Tensor) -> list[Tensor]:
        """The mean over positions and, in a transformer, the class token too."""
        model = self.module
        if not self._taps:
            return [model(images).flatten(1)]
        has_token = getattr(model, "num_prefix_tokens", 0) and (
            "return_prefix_tokens" in inspect.signature(model.forward_intermediates).parameters
        )
        if has_token:
            blocks = model.forward_intermediates(
                images, self._taps, norm=True, return_prefix_tokens=True, output_fmt="NLC"
            )[1]
            return [torch.cat([tokens[:, 0], patches.mean(1)], 1) for patches, tokens in blocks]
        top, maps = model.forward_intermediates(images, indices=self._taps)
        lower = [own.mean((2, 3)) for own in maps[:-1]]
        return [*lower, model.forward_head(top, pre_logits=True).flatten(1)]
