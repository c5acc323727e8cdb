"""`--data PATH` and the flags that go with it, as settings of the `Files` data module."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.inputs.lists import is_list

FLAGS = {
    "--unlabeled": "unlabeled", "--unlabelled": "unlabeled", "--source": "source_path",
    "--test": "test", "--label": "label", "--id": "id", "--group": "group", "--ignore": "ignore",
    "--decimal": "decimal", "--task": "task", "--image-size": "image_size",
    "--image_size": "image_size", "--metric": "metric", "--time": "time", "--copies": "copies",
    "--missing-labels": "missing_labels", "--missing_labels": "missing_labels", "--case": "case",
    "--encoding": "encoding", "--channels": "channels", "--exclude": "exclude",
    "--folders": "folders", "--label-pattern": "label_pattern", "--label_pattern": "label_pattern",
    "--sheet": "sheet", "--dates": "dates", "--signal": "signal",
}  # fmt: skip
PATHS = ("unlabeled", "source_path", "test")
LISTS = ("ignore", "missing_labels", "exclude", "label_lists")
SWITCHES = {"--no-header": "--data.header=false", "--no_header": "--data.header=false"}
FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".npy", ".npz", ".xlsx", ".xls")
OWN_FILES = "--data=lit_pretrain.datamodules.Files"
HELP = """Your own files: --data PATH [--unlabeled PATH] [--source PATH] [--test PATH]
[--label COLUMN|FILE.csv] [--label-pattern REGEX] [--no-header]
[--id COLUMN] [--ignore COLUMN] [--missing-labels LIST] [--task classes|regression]
[--group COLUMN|PATTERN|none] [--time COLUMN|order|none] [--copies none] [--case keep|ignore]
[--decimal .|,] [--encoding NAME] [--image-size N] [--channels first|last] [--exclude GLOB]
[--sheet NAME] [--dates day-first|month-first] [--signal yes|no]
[--folders classes|splits|none] [--metric error|balanced_error].
With those, compare needs no config, and proposes every setting below itself."""


def expand(arguments: Sequence[str]) -> list[str]:
    """The same arguments, with every one about the data as a single `--data…=VALUE`."""
    expanded, rest = [], iter(arguments)
    settings: list[str] = []
    single: dict[str, str] = {}
    lists: dict[str, list[str]] = {}
    for argument in rest:
        flag, equals, value = SWITCHES.get(argument, argument).partition("=")
        if flag not in FLAGS and flag != "--data" and not flag.startswith("--data."):
            expanded.append(argument)
            continue
        if not equals and not (value := next(rest, "")):
            raise ConfigError(f"{flag} needs a value.")
        if flag == "--data" and _is_path(value):
            expanded += [OWN_FILES, f"--data.path={_absolute(value)}"]
        elif flag not in FLAGS:
            (expanded if flag == "--data" else settings).append(f"{flag}={value}")
        elif (name := FLAGS[flag]) == "label" and is_list(value):
            lists.setdefault("label_lists", []).append(str(_absolute(value)))
        elif name in LISTS:
            lists.setdefault(name, []).extend([value] if name == "exclude" else _items(value))
        else:
            if single.setdefault(name, value) != value and name in ("label", *PATHS):
                raise ConfigError(
                    f"{flag} is given twice, as {single[name]} and {value}. A study takes one."
                )
            is_path = name in PATHS or value.endswith(".npy")
            settings.append(f"--data.{name}={_absolute(value) if is_path else value}")
    settings += [f"--data.{name}={json.dumps(items)}" for name, items in lists.items()]
    # The settings come last, since a change of class would drop those before it.
    return expanded + settings


def _items(value: str) -> list[str]:
    """Of `a,b` or `[a, "b, c"]`."""
    [items] = csv.reader([re.sub(r"^\[(.*)\]$", r"\1", value)], skipinitialspace=True)
    return [item.strip() for item in items]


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
