"""`--data PATH` and the flags that go with it, as settings of the `Files` data module."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from lit_pretrain.errors import ConfigError, DataError

FLAGS = {
    "--unlabeled": "unlabeled", "--unlabelled": "unlabeled", "--source": "source_path",
    "--test": "test", "--label": "label", "--id": "id", "--group": "group", "--ignore": "ignore",
    "--decimal": "decimal", "--task": "task", "--image-size": "image_size",
    "--image_size": "image_size", "--metric": "metric",
}  # fmt: skip
PATHS = ("unlabeled", "source_path", "test")
FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".npy", ".npz", ".xlsx", ".xls")
OWN_FILES = "--data=lit_pretrain.datamodules.Files"
HELP = """Your own files: --data PATH [--unlabeled PATH] [--source PATH] [--test PATH]
[--label COLUMN] [--id COLUMN] [--ignore COLUMN] [--group COLUMN|PATTERN] [--image-size N]
[--task classes|regression] [--decimal .|,] [--metric error|balanced_error].
With those, compare needs no config, and proposes every setting below itself."""


def expand(arguments: Sequence[str]) -> list[str]:
    """The same arguments, with every one about the data as a single `--data…=VALUE`."""
    expanded, settings, ignored, rest = [], [], [], iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if flag not in FLAGS and flag != "--data" and not flag.startswith("--data."):
            expanded.append(argument)
            continue
        if not equals and not (value := next(rest, "")):
            raise ConfigError(f"{flag} needs a value.")
        if flag == "--data" and _is_path(value):
            expanded += [OWN_FILES, f"--data.path={_absolute(value)}"]
        elif flag == "--ignore":
            ignored += [name.strip() for name in re.sub(r"^\[(.*)\]$", r"\1", value).split(",")]
        elif flag in FLAGS:
            is_path = FLAGS[flag] in PATHS or value.endswith(".npy")
            settings.append(f"--data.{FLAGS[flag]}={_absolute(value) if is_path else value}")
        else:
            (expanded if flag == "--data" else settings).append(f"{flag}={value}")
    if ignored:
        settings.append(f"--data.ignore={json.dumps(ignored)}")
    # The settings come last, since a change of class would drop those before it.
    return expanded + settings


def _is_path(value: str) -> bool:
    if value.lower().endswith((".yaml", ".yml", ".json")) or value.startswith("{"):
        return False
    return (
        Path(value).expanduser().exists() or "/" in value or value.lower().endswith(FILE_SUFFIXES)
    )


def _absolute(value: str) -> Path:
    """So that the saved config works from any folder."""
    if not (path := Path(value).expanduser()).exists():
        raise DataError(f"{value} doesn't exist.")
    return path.absolute()
