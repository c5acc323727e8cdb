"""What a stage learns from. Its key, and whether its method is a control, both follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lit_pretrain.datamodules.base import Split, TrainingSplit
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
    """

    training: TrainingSplit
    statistics: Split
    supervised: bool
    drawn: tuple[TrainingSplit, ...] = ()
    outside_weights: Mapping[str, str] = field(default_factory=dict)

    @property
    def splits(self) -> tuple[Split, ...]:
        """All that its weights can depend on, but for validation."""
        # The head and the classes' weights are set by all the labels so far.
        all_labels: tuple[Split, ...] = (
            ("train",) if self.supervised and self.training != "train" else ()
        )
        return self.training, self.statistics, *all_labels, *self.drawn

    def is_treatment(self, about_transfer: bool) -> bool:
        """Whether it has what a study asks about. Statistics alone don't count: all get those."""
        unlabelled = self.drawn if self.supervised else (self.training, *self.drawn)
        if about_transfer:
            return any(split in FOREIGN_SPLITS for split in unlabelled)
        return bool(unlabelled or self.outside_weights)

    @property
    def weights_fingerprints(self) -> list[str]:
        """Each name of outside weights or, for a file or a folder, the hash of its content."""
        return [_fingerprint(name) for name in self.outside_weights.values()]


def _fingerprint(name: str) -> str:
    path = Path(name).expanduser()
    files = sorted(filter(Path.is_file, [path, *path.rglob("*")]))
    return "".join(map(hash_of_file, files)) or name
