"""The flags that steer a proposed study. The study's config holds all that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from jsonargparse import ArgumentParser

from lit_pretrain.errors import require
from lit_pretrain.settings.parser import Parser, option
from lit_pretrain.settings.plain_errors import plain_errors

Effort = Literal["quick", "normal", "thorough"]


@dataclass(frozen=True)
class Preferences:
    """With --data and no config, what the proposed study tries.

    Args:
        effort: How much is tried.
        backbone: A model in timm, in place of the default ones. Or none.
        backbone_weights: A file with that model's weights, in place of a download.
        flips: Whether mirrored images keep their label. By default, the data decides.
        turns: Likewise for images turned by right angles.
        crop: The share of each side that a backbone looks at. By default, the data decides.
    """

    effort: Effort = "normal"
    backbone: str | None = None
    backbone_weights: Path | None = None
    flips: bool | None = None
    turns: bool | None = None
    crop: float | None = None

    def __post_init__(self) -> None:
        require(
            self.backbone_weights is None or (self.backbone and self.allows_backbones),
            "--backbone-weights needs the model's name too, as --backbone NAME.",
        )

    @property
    def allows_backbones(self) -> bool:
        return (self.backbone or "").lower() not in ("none", "false")

    @classmethod
    def read(cls, arguments: Sequence[str]) -> "Preferences":
        parser = Parser(exit_on_error=False)
        add_preferences(parser)
        with plain_errors():
            settings = parser.parse_args(given_preferences(arguments))
        return cls(**{field.name: settings[field.name] for field in fields(cls)})


def add_preferences(parser: ArgumentParser) -> None:
    parser.add_class_arguments(Preferences, as_group=False, instantiate=False)


def given_preferences(arguments: Sequence[str]) -> list[str]:
    values = {field.name: option(arguments, f"--{field.name}") for field in fields(Preferences)}
    return [f"--{name}={value}" for name, value in values.items() if value]
