"""Hashes of what decides a stage's result: its config, its data and the code."""

import ast
import hashlib
import inspect
import json
import sys
import threading
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from lit_pretrain.errors import ConfigError
from lit_pretrain.runs.local_imports import local_imports

TRAINING_PACKAGES = ("layers", "rules", "transforms", "modules", "callbacks", "datamodules")
# With all that these import, they are the code that can change a stage's result.
TRAINING = (*TRAINING_PACKAGES, "training.trainer", "study.execution.worker")
LIBRARIES = ("lit_pretrain", "torch", "pytorch_lightning", "lightning_fabric")

# What the trainer shows, and where. Any other class lists the like in `incidental_settings`.
INCIDENTAL_TO_A_TRAINER = frozenset({
    "logger", "log_every_n_steps", "profiler", "default_root_dir", "enable_progress_bar",
    "enable_model_summary",
})  # fmt: skip
# Python 3.11's ast.parse can fail when two threads are in it, as a Dask worker's may be.
_PARSING = threading.Lock()


def hash_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def config_hash(config: Any) -> str:
    return hash_of(_essentials(config))


def code_hash(config: Any) -> str:
    """Of our training code, and of the files that define the user's classes in the config."""
    with _PARSING:
        return "".join(code_parts(config).values())


def code_parts(config: Any) -> dict[str, str]:
    """The same in two parts, so that an upgrade can be told from a user's edit."""
    own = sorted({name for part in objects(config) for name in _modules(part["class_path"])})
    own = [name for name in own if name.partition(".")[0] not in LIBRARIES]
    beside = (_read_code(file.read_bytes())[0] for file in local_imports(own, LIBRARIES))
    theirs = [*map(_source, own), *beside]
    return {"code": our_code(), "user code": hash_of(theirs) if theirs else ""}


@cache
def our_code() -> str:
    return package_hash(*TRAINING)


def import_own(module: str) -> None:
    """`--import`: admits the classes of a user's module."""
    try:
        import_module(module)
    except ImportError as error:
        raise ConfigError(f"Can't import {module}: {error}.") from None


def objects(config: Any) -> Iterator[dict[str, Any]]:
    """Every entry that has a `class_path`, however deep."""
    if isinstance(config, dict):
        if "class_path" in config:
            yield config
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            yield from objects(item)


def _essentials(config: Any) -> Any:
    if isinstance(config, list):
        return [_essentials(item) for item in config]
    if not isinstance(config, dict):
        return config
    kept = {key: _essentials(value) for key, value in config.items()}
    if "class_path" in kept:
        return [
            kept["class_path"],
            _without(kept.get("init_args", {}), _incidental(kept["class_path"])),
            kept.get("dict_kwargs"),
        ]
    if isinstance(kept.get("trainer"), dict):
        kept["trainer"] = _without(kept["trainer"], INCIDENTAL_TO_A_TRAINER)
    return kept


def _without(settings: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: settings[name] for name in sorted(settings.keys() - names)}


def _incidental(class_path: str) -> frozenset[str]:
    """A setting counts unless its own class says otherwise, whatever it is called."""
    module, _, name = class_path.rpartition(".")
    if module.partition(".")[0] == "lit_pretrain" and (
        module == "lit_pretrain" or _file_of(module)
    ):
        import_module(module)
    return frozenset(
        getattr(getattr(sys.modules.get(module), name, None), "incidental_settings", ())
    )


def package_hash(*names: str) -> str:
    """Of some of our modules or packages, and of all of ours that they import."""
    waiting, found = [f"lit_pretrain.{name}" for name in names], {}
    while waiting:
        if (name := waiting.pop()) not in found and (path := _file_of(name)):
            found[name], imported = _read_code(path.read_text(encoding="utf-8"))
            waiting += imported
    return hash_of(sorted(found.items()))


def _file_of(module: str) -> Path | None:
    """None unless it is one of ours. The root only passes names on."""
    package, *names = module.split(".")
    if package != "lit_pretrain" or not names:
        return None
    path = Path(__file__).parents[1].joinpath(*names)
    if names[0] in TRAINING_PACKAGES:  # In a checkout, some lie outside the root.
        path = Path(import_module(f"{package}.{names[0]}").__path__[0], *names[1:])
    # A name's case must match, or `Files` would pass for a module where the disk ignores case.
    files = (path / "__init__.py", path.with_suffix(".py")) if module.islower() else ()
    return next((file for file in files if file.is_file()), None)


@cache
def _read_code(source: str | bytes) -> tuple[str, list[str]]:
    """The code without its comments, docstrings and layout, and the modules that it imports."""
    imported: list[str] = []
    waiting: list[Any] = [tree := ast.parse(source)]
    while waiting:  # Only over statements: `ast.walk` would take several times as long.
        node = waiting.pop()
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            imported += [member if _file_of(member) else node.module for member in members]
        for name in ("body", "orelse", "finalbody", "handlers", "cases"):
            if block := getattr(node, name, None):
                block[:] = [statement for statement in block if not _is_docstring(statement)]
                waiting += block
    # Unlike `ast.dump`, this hardly differs between versions of Python.
    return ast.unparse(tree), imported


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _modules(class_path: str) -> set[str]:
    """The module that the path names and, for a user's class, those of its base classes."""
    module, _, name = class_path.rpartition(".")
    if module.partition(".")[0] in LIBRARIES:
        return {module}
    bases = getattr(getattr(sys.modules.get(module), name, None), "__mro__", ())
    return {module} | ({base.__module__ for base in bases} - sys.stdlib_module_names)


def _source(module: str) -> str:
    try:
        return _read_code(inspect.getsource(sys.modules[module]))[0]
    except (KeyError, OSError, TypeError, SyntaxError):  # A notebook's classes have no file.
        return module
