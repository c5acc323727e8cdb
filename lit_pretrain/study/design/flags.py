"""A study's command line."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import ConfigError, require
from lit_pretrain.runs import earlier, yaml_limits
from lit_pretrain.settings import data_flags
from lit_pretrain.settings.parser import (
    Config,
    Parser,
    as_meant,
    config_name,
    data_parser,
    option,
    split_equals,
)
from lit_pretrain.settings.plain_errors import plain_errors
from lit_pretrain.study.design.preferences import Preferences, add_preferences, given_preferences
from lit_pretrain.study.design.proposal import FOLDS, detail_for, propose
from lit_pretrain.study.design.schema import Design

NESTED = ("networks", "recipes", "methods")
# What stands for a layer's setting that was left out, when a flag reaches into it.
LAYER_DEFAULTS: dict[str, Config] = {
    "rule": {"class_path": "ContrastiveDivergence", "init_args": {}},
    "init": {"distribution": "normal", "scale": 0.01},
}


class StudyParser(Parser):
    def read(self, arguments: Sequence[str], first: Config | None = None) -> Namespace:
        prefixes = tuple(f"--{key}." for key in NESTED)
        named = tuple(a.partition("=")[0] for a in arguments if a.startswith(prefixes))
        flags = iter(split_equals(arguments, ("--methods", *named)))
        rest, changes = [], []
        for flag in flags:
            if flag.startswith(prefixes):
                changes.append(as_meant(f"{flag}={next(flags, '')}").split("=", 1))
            else:  # In a file, `methods` defines them. As a flag, it chooses among them.
                rest.append("--only_methods" if flag == "--methods" else flag)
        if not changes:
            return super().read(rest, first)
        # jsonargparse can't reach into a mapping within a mapping, so those flags are applied here.
        silent = [flag for flag in rest if not flag.startswith("--print_config")]
        config = self.plain(super().read(silent, first))
        for flag, value in changes:
            _set(config, flag, value)
        touched = {flag[2:].partition(".")[0] for flag, _ in changes}
        return super().read(
            [*rest, *(f"--{key}={json.dumps(config[key])}" for key in touched)], first
        )


def _set(config: Config, flag: str, value: str) -> None:
    *path, last = flag.removeprefix("--").split(".")
    place: Any = config
    for key in path:
        place, at = _step(place, key, flag)
        if place[at] is None:
            place[at] = Open(copy.deepcopy(LAYER_DEFAULTS.get(key, {}) if "layers" in path else {}))
        place = place[at]
    place, at = _step(place, last, flag)
    yaml_limits.check(value, flag)
    try:
        place[at] = yaml.safe_load(value)
    except yaml.YAMLError:
        raise ConfigError(f"{flag} can't be set to {value}, which isn't YAML.") from None


class Open(dict[str, Any]):
    """Settings that a flag has begun. The parser checks their names afterwards."""


def _step(place: Any, key: str, flag: str) -> tuple[Any, str | int]:
    """What holds the key, and its place there."""
    if isinstance(place, dict) and "class_path" in place and key not in place:
        return place.setdefault("init_args", {}), _opened(place["init_args"], key)
    if isinstance(place, Open):
        return place, _opened(place, key)
    keys = range(len(place)) if isinstance(place, list) else place
    known = list(map(str, keys)) if isinstance(place, dict | list) else []
    require(key in known, f"{flag} has no {key}. Choose from: {', '.join(known) or 'nothing'}.")
    return place, int(key) if isinstance(place, list) else key


def _opened(settings: dict[str, Any], key: str) -> str:
    settings.setdefault(key, None)
    return key


def read_study(
    arguments: list[str], command: str = "compare", description: str = ""
) -> tuple[Parser, Namespace, str]:
    """The parser, the settings and a name. Without a config, the data decides the study."""
    parser, name = study_parser(description, command), config_name(arguments)
    arguments = [a.replace("--backbone-weights", "--backbone_weights", 1) for a in arguments]
    if not name and data_flags.OWN_FILES in data_flags.expand(arguments):
        proposal, detail = _earlier_proposal(parser, arguments) or _proposal(arguments)
        settings = parser.read([*_keeping(detail), *arguments], proposal)
        return parser, settings, Path(settings.data.init_args.path).stem
    for flag in given_preferences(arguments):
        raise ConfigError(
            f"{flag.partition('=')[0]} steers the study that --data proposes. A config says for "
            "itself what is tried."
        )
    if not name:
        has_source = any(argument.startswith("--data.source") for argument in arguments)
        name = "sample/transfer" if has_source else "sample/compare"
        arguments = ["--config", name, *arguments]
    return parser, parser.read(arguments), name


def _proposal(arguments: Sequence[str]) -> tuple[Config, int | None]:
    """The config, and the `largest_side` at which it wants the data."""
    preferences, named = Preferences.read(arguments), _named_methods(arguments)
    detail = detail_for(preferences, named)
    flags = [
        a for a in data_flags.expand([*_keeping(detail), *arguments]) if a.startswith("--data")
    ]
    parser = data_parser()
    data: Files = parser.build(parser.read(flags)).data
    return propose(data, preferences, named), detail


def _earlier_proposal(parser: Parser, arguments: Sequence[str]) -> tuple[Config, int | None] | None:
    """What another version made of this command, if it finished. This one may propose otherwise."""
    out = Path(given) if (given := option(arguments, "--out")) else None
    if out is None or not earlier.made(out) or not (stored := parser.saved(out)):
        return None
    proposed = {key: stored[key] for key in (*NESTED, "contrasts", "pretrain_once", "drop_after")}
    detail = stored["data"].get("init_args", {}).get("largest_side")
    return proposed | {"labels": ["pool"], "folds": FOLDS}, detail


def _keeping(detail: int | None) -> list[str]:
    return [f"--data.largest_side={detail}"] if detail else []


def _named_methods(arguments: Sequence[str]) -> list[str] | None:
    if not (given := option(arguments, "--methods", "--only_methods")):
        return None
    parser = Parser(exit_on_error=False)
    parser.add_argument("--methods", type=list[str] | None)
    with plain_errors():
        named: list[str] | None = parser.parse_args([f"--methods={given}"]).methods
    return named


def study_parser(description: str = "", command: str = "compare") -> Parser:
    parser = StudyParser.for_command(command, description)
    parser.add_class_arguments(Design, as_group=False, instantiate=False, sub_configs=True)
    add_preferences(parser)
    if command == "trial":
        parser.add_argument(
            "--shared",
            type=Path | None,
            help="Where trials keep the stages that they share. By default, runs/shared.",
        )
    else:
        parser.add_argument(
            "--plan_only",
            "--plan-only",
            action="store_true",
            help="Save the config, and train nothing.",
        )
    return parser
