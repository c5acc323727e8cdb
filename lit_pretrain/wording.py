"""Counts and lists in messages."""

from collections.abc import Sequence

MOST_LISTED = 12


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = MOST_LISTED) -> str:
    """A table of thousands of columns mustn't flood a message."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 2])}, … {names[-1]} ({len(names):,} in all)"
