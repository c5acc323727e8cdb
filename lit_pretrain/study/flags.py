"""A study's command line."""

import json
from collections.abc import Sequence
from typing import Any

import yaml
from jsonargparse import Namespace

from lit_pretrain.errors import require
from lit_pretrain.parsing import Parser, split_equals
from lit_pretrain.study.design import Design


class StudyParser(Parser):
    def read(self, arguments: Sequence[str]) -> Namespace:
        named = tuple(a.partition("=")[0] for a in arguments if a.startswith("--networks."))
        flags = iter(split_equals(arguments, ("--methods", *named)))
        rest, changes = [], []
        for flag in flags:
            if flag.startswith("--networks."):
                changes.append((flag, next(flags, "")))
            else:  # In a file, `methods` defines them. As a flag, it chooses among them.
                rest.append("--only_methods" if flag == "--methods" else flag)
        if not changes:
            return super().read(rest)
        # jsonargparse can't reach into a mapping within a mapping, so those flags are applied here.
        silent = [flag for flag in rest if not flag.startswith("--print_config")]
        networks = self.plain(super().read(silent))["networks"]
        for flag, value in changes:
            _set(networks, flag, value)
        return super().read([*rest, "--networks", json.dumps(networks)])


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


def study_parser(description: str = "") -> Parser:
    parser = StudyParser.for_command("compare", description)
    parser.add_class_arguments(Design, as_group=False, instantiate=False, sub_configs=True)
    return parser
