"""What a stage learns from. Its key, and whether its method is a control, both follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.layers import Layer
from lit_pretrain.runs.files import hash_of_file

FOREIGN_SPLITS = ("source", "mixed")


@dataclass(frozen=True)
class Sources:
    """The splits that a stage reads, and the outside weights that it starts from.

    Attributes:
        training: The split that an epoch passes over.
        statistics: The one that preprocessing is fitted on.
        supervised: Whether it learns from the labels of `training`.
        drawn: Any that it also learns from, without their labels.
        outside_weights: What each layer that has some calls them.
        downloads: The same, of those that come from timm's hub.
    """

    training: TrainingSplit
    statistics: Split
    supervised: bool
    drawn: tuple[TrainingSplit, ...] = ()
    outside_weights: Mapping[str, str] = field(default_factory=dict)
    downloads: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, layers: Mapping[str, Layer], *splits: Any) -> "Sources":
        """With the weights of those layers, after the other fields in their order."""
        return replace(
            cls(*splits),
            outside_weights={n: w for n, layer in layers.items() if (w := layer.outside_weights)},
            downloads={name: model for name, layer in layers.items() if (model := layer.download)},
        )

    @property
    def splits(self) -> tuple[Split, ...]:
        """All that its weights can depend on, but for validation."""
        # The head and the classes' weights are set by all the labels so far.
        all_labels: tuple[Split, ...] = (
            ("train",) if self.supervised and self.training != "train" else ()
        )
        return self.training, self.statistics, *all_labels, *self.drawn

    def is_treatment(self, about_transfer: bool) -> bool:
        """Whether it learns from unlabelled data, or from the source. Statistics don't count."""
        unlabelled = self.drawn if self.supervised else (self.training, *self.drawn)
        if about_transfer:
            return any(split in FOREIGN_SPLITS for split in unlabelled)
        return bool(unlabelled)

    @property
    def weights_fingerprints(self) -> list[str]:
        """Each name of outside weights or, for a file or a folder, the hash of its content."""
        return [_fingerprint(name) for name in self.outside_weights.values()]


def _fingerprint(name: str) -> str:
    path = Path(name).expanduser()
    files = sorted(filter(Path.is_file, [path, *path.rglob("*")]))
    return "".join(map(hash_of_file, files)) or name
