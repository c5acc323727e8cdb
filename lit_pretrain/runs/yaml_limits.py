"""Limits on YAML, of which a few lines can stand for gigabytes, or for a value without end."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from lit_pretrain.errors import ConfigError

MOST_VALUES = 100_000
MOST_CHARACTERS = 10_000_000
DEEPEST = 16  # The parser's time doubles with each object that lies inside another.
FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class Extent:
    """Of a value, with its aliases written out."""

    values: int = 1
    characters: int = 0
    depth: int = 0
    anchor: str | None = None


def check(text: str | bytes, name: object) -> None:
    """Refuse YAML that is past a limit, without building it. Bad syntax is the loader's to name."""
    for loader in (FAST_LOADER, yaml.SafeLoader):  # The second takes some that the first refuses.
        with suppress(yaml.YAMLError, UnicodeError):
            _measure(text, name, loader, above=0)
            return


def _measure(text: str | bytes, name: object, loader: Any, above: int) -> Extent:
    unclosed: list[Extent] = [whole := Extent(values=0)]
    anchored: dict[str | None, Extent] = {}
    for event in yaml.parse(text, loader):
        level = above + len(unclosed) - 1
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append(Extent(depth=1, anchor=event.anchor))
            _refuse_excess(unclosed[-1], level, name)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            done, level = unclosed.pop(), level - 1
        elif isinstance(event, yaml.ScalarEvent):
            done = Extent(characters=len(event.value), anchor=event.anchor)
            if event.style:  # The parser reads quoted text as YAML again, if a type calls for it.
                with suppress(yaml.YAMLError, UnicodeError):
                    _refuse_excess(done, level, name)
                    done.values = _measure(event.value, name, FAST_LOADER, level + 1).values or 1
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == outer.anchor for outer in unclosed):
                raise ConfigError(
                    f"In {name}, the alias *{event.anchor} lies inside the value that it stands "
                    "for, which then has no end. Remove it."
                )
            done = anchored.get(event.anchor, Extent())
        else:
            continue
        anchored[done.anchor], parent = done, unclosed[-1]
        parent.values += done.values
        parent.characters += done.characters
        parent.depth = max(parent.depth, done.depth + 1)
        _refuse_excess(parent, level - 1, name)
    return whole


def _refuse_excess(extent: Extent, above: int, name: object) -> None:
    for found, limit, unit in (
        (extent.values, MOST_VALUES, "values"),
        (extent.characters, MOST_CHARACTERS, "characters"),
        (extent.depth + above, DEEPEST, "levels of nesting"),
    ):
        if found > limit:
            raise ConfigError(
                f"With any aliases written out, {name} has over {limit:,} {unit}, which is the "
                "limit for YAML. Remove what no setting needs."
            )
