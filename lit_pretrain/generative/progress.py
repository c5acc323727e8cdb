from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")


def in_progress(steps: Sequence[T], title: str, shown: bool) -> Iterator[T]:
    """With a bar that leaves no trace, and only in a terminal."""
    yield from tqdm(steps, title, leave=False, unit="step", disable=None if shown else True)
