import json
from pathlib import Path

import pytest

from lit_pretrain.errors import ConfigError
from lit_pretrain.runs.yaml_limits import DEEPEST, MOST_VALUES, check


def chain(first, link, length):
    """Each value holds the one before it, as often as `link` has a @."""
    links = (f"a{n + 1}: &a{n + 1} {link.replace('@', f'*a{n}')}" for n in range(length))
    return f"{{a0: &a0 {first}, {', '.join(links)}}}"


BOMBS = {
    "aliases": (chain("[x]", "[@, @, @, @, @, @, @, @, @]", 11), "100,000 values"),
    "merges": (chain("{x: 1}", "{<<: [@, @, @, @, @, @, @, @, @]}", 10), "100,000 values"),
    "text": (chain("x" * 20_000, "[@, @, @, @, @, @, @, @, @]", 3), "10,000,000 characters"),
    "itself": ("{data: &a [*a]}", "has no end"),
    "brackets": ("{a: " + "[" * 50_000 + "]" * 50_000 + "}", "levels of nesting"),
    "deep aliases": (chain("[x]", "[@]", 100), "levels of nesting"),
    "quoted": (json.dumps({"labels": ["[" * 100]}), "levels of nesting"),
}
ROUTES = {
    "config": ("fit", "--config=bomb.yaml"),
    "sub-config": ("fit", "--config=sample/pretrain", "--model=bomb.yaml"),
    "flag": ("fit", "--config=sample/pretrain", "--trainer.callbacks=TEXT"),
    "study's flag": ("compare", "--networks.cdbn.layers=TEXT"),
    "run": ("export", "run", "--to=bomb.yaml"),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_each_kind_of_excess_is_named(kind):
    text, cause = BOMBS[kind]
    with pytest.raises(ConfigError, match=cause):
        check(text, "it")


@pytest.mark.parametrize("kind", ["aliases", "itself", "brackets"])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_has_the_limits(command, route, kind):
    text, cause = BOMBS[kind]
    Path("run").mkdir()
    for name in ("bomb.yaml", "run/config.yaml"):
        Path(name).write_text(text)
    result = command(*(argument.replace("TEXT", text) for argument in ROUTES[route]))
    assert (result.status, cause in result.err, len(result.err) < 1000) == (1, True, True)


def test_the_limits_are_exact():
    for make, limit in (
        (lambda n: "[" * n + "]" * n, DEEPEST),
        (lambda n: str([0] * (n - 1)), MOST_VALUES),
    ):
        check(make(limit), "it")
        with pytest.raises(ConfigError, match=f"over {limit:,}"):
            check(make(limit + 1), "it")


def test_a_role_for_each_of_20000_columns_is_ordinary(command):
    roles = {f"gene {n}": "number" for n in range(20_000)}
    data = {"class_path": "Files", "init_args": {"path": "genes.csv", "roles": roles}}
    assert "gene 19999: number" in command("test", {"data": data}, "--print_config").out
