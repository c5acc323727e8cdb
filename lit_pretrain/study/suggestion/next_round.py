"""Between `suggest`'s flags for its pool and those of the `compare` that takes the labels back."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import ConfigError
from lit_pretrain.inputs import Options
from lit_pretrain.settings import data_flags
from lit_pretrain.settings.parser import data_parser
from lit_pretrain.study.suggestion.command import Suggestions

PATH_FLAGS = {"data": "--data", "unlabeled": "--unlabeled", "test": "--test", "source": "--source"}
SETTINGS = [own.name for own in fields(Options) if own.name != "largest_side"]


def apart(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """`suggest`'s own arguments, and those that say how to read data."""
    own: list[str] = []
    reading: list[str] = []
    for argument in (rest := iter(arguments)):
        flag, has_value, _ = argument.partition("=")
        if flag in data_flags.SWITCHES:
            reading.append(argument)
        elif flag in data_flags.FLAGS or flag.startswith("--data."):
            reading += [argument] if has_value else [argument, next(rest, "")]
        else:
            own.append(argument)
    return own, reading


def reading_of(flags: Sequence[str]) -> tuple[dict[str, Any], list[Path]]:
    """The settings of `Options` that those flags change, and their lists of labels."""
    expanded = data_flags.expand(flags)
    for flag in expanded:
        if flag.removeprefix("--data.").partition("=")[0] not in (*SETTINGS, "label_lists"):
            raise ConfigError(f"suggest doesn't take {flag.partition('=')[0]}.")
    parser = data_parser()
    data: Files = parser.build(parser.read([data_flags.OWN_FILES, "--data.path=.", *expanded])).data
    return _changed(data.options), data.lists


def next_round(found: Suggestions, flags: Sequence[str], to: Path) -> list[str]:
    """The command that trains on the old labels and the new."""
    pool, studied = found.reader.path, found.studied
    paths = {"data": pool} if studied is None else {str(k): p for k, p in studied.paths.items()}
    if not any(pool.samefile(path) for path in paths.values()):
        paths["unlabeled"] = pool
    words = [word for purpose, path in paths.items() for word in (PATH_FLAGS[purpose], _near(path))]
    if studied is not None:
        words += [_as_flag(name, value) for name, value in _changed(studied.options).items()]
        words += [word for path in studied.lists for word in ("--label", _near(path))]
    return [
        "lit-pretrain",
        "compare",
        *words,
        *flags,
        "--label",
        _near(to),
        "--out",
        f"runs/{to.stem}",
    ]


def _changed(options: Options) -> dict[str, Any]:
    usual = Options()
    return {n: getattr(options, n) for n in SETTINGS if getattr(options, n) != getattr(usual, n)}


def _as_flag(name: str, value: object) -> str:
    if name == "header":
        return "--no-header"
    if isinstance(value, str) and (flag := f"--{name.replace('_', '-')}") in data_flags.FLAGS:
        return f"{flag}={value}"
    return f"--data.{name}={json.dumps(value)}"


def _near(path: Path) -> str:
    """From the current folder, if it lies there."""
    whole, here = path.absolute(), Path.cwd()
    near = str(whole.relative_to(here) if whole.is_relative_to(here) else whole)
    return f"./{near}" if near.startswith("-") else near
