"""A study's command line."""

import json
from collections.abc import Sequence
from typing import Any

import yaml
from jsonargparse import Namespace

from lit_pretrain import shorthand
from lit_pretrain.datamodules import Files
from lit_pretrain.errors import require
from lit_pretrain.parsing import Config, Parser, split_equals, stage_parser
from lit_pretrain.study.design import Design


class StudyParser(Parser):
    def read(self, arguments: Sequence[str], first: Config | None = None) -> Namespace:
        named = tuple(a.partition("=")[0] for a in arguments if a.startswith("--networks."))
        flags = iter(split_equals(arguments, ("--methods", *named)))
        rest, changes = [], []
        for flag in flags:
            if flag.startswith("--networks."):
                changes.append((flag, next(flags, "")))
            else:  # In a file, `methods` defines them. As a flag, it chooses among them.
                rest.append("--only_methods" if flag == "--methods" else flag)
        if not changes:
            return super().read(rest, first)
        # jsonargparse can't reach into a mapping within a mapping, so those flags are applied here.
        silent = [flag for flag in rest if not flag.startswith("--print_config")]
        networks = self.plain(super().read(silent, first))["networks"]
        for flag, value in changes:
            _set(networks, flag, value)
        return super().read([*rest, "--networks", json.dumps(networks)], first)


def _set(networks: dict[str, Any], flag: str, value: str) -> None:
    place: Any = networks
    keys = flag.split(".")[1:]
    for depth, key in enumerate(keys, 1):
        if isinstance(place, dict) and key not in place:
            place = place.get("init_args", place)
        known = list(place) if isinstance(place, dict) else []
        require(key in known, f"{flag} has no {key}. Choose from: {', '.join(known) or 'nothing'}.")
        if depth == len(keys):
            place[key] = yaml.safe_load(value)
        place = place[key]


def own_files(arguments: Sequence[str]) -> Files | None:
    """The data of a command line that has `--data PATH`."""
    about_data = [flag for flag in shorthand.expand(arguments) if flag.startswith("--data")]
    if shorthand.OWN_FILES not in about_data:
        return None
    parser = stage_parser("validate")
    data: Files = parser.build(Namespace(data=parser.read(about_data).data)).data
    return data


def study_parser(description: str = "") -> Parser:
    parser = StudyParser.for_command("compare", description)
    parser.add_class_arguments(Design, as_group=False, instantiate=False, sub_configs=True)
    parser.add_argument(
        "--plan_only",
        "--plan-only",
        action="store_true",
        help="Save the config, and train nothing.",
    )
    return parser
