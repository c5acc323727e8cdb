"""Hashes of what decides a stage's result: its config, its data and the code."""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from lit_pretrain.errors import ConfigError

TRAINING_PACKAGES = ("layers", "rules", "modules", "callbacks", "datamodules")
TRAINING_MODULES = (
    "metrics",
    "noise",
    "ranks",
    "rivals",
    "training",
    "study/scoring",
    "study/worker",
)
LIBRARIES = ("lit_pretrain", "torch", "pytorch_lightning", "lightning_fabric")

# Where things are kept, and what is shown. The data is known by its fingerprint instead.
PLACES = frozenset({"root", "download"})
INCIDENTAL = PLACES | frozenset({
    "path", "unlabeled", "test", "source_path", "pretrained",
    "cache_bytes", "logger", "log_every_n_steps", "profiler",
    "default_root_dir", "enable_progress_bar", "enable_model_summary",
})  # fmt: skip


def hash_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def config_hash(config: Any) -> str:
    return hash_of(_essentials(config))


def code_hash(config: Any) -> str:
    """Of our training code, and of the files that define the user's classes in the config."""
    own = sorted({name for part in objects(config) for name in _modules(part["class_path"])})
    theirs = [name for name in own if name.partition(".")[0] not in LIBRARIES]
    return hash_of([_our_code(), *(_source(name) for name in theirs)])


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
    """Only our own settings are dropped: a user's, a method or a layer may have the same name."""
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
        kept["trainer"] = _without(kept["trainer"], INCIDENTAL)
    return kept


def _without(settings: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: settings[name] for name in sorted(settings.keys() - names)}


def _incidental(class_path: str) -> frozenset[str]:
    if class_path.startswith("lit_pretrain."):
        return INCIDENTAL
    # Only our base class has a fingerprint. For another, the place is all that shows the data.
    has_fingerprint = "lit_pretrain.datamodules.base" in _modules(class_path)
    return PLACES if has_fingerprint else frozenset()


def package_hash(*names: str) -> str:
    """Of the source of some of our packages."""
    folders = [import_module(f"lit_pretrain.{name}").__path__[0] for name in names]
    return _hash_files(path for folder in folders for path in sorted(Path(folder).rglob("*.py")))


@cache
def _our_code() -> str:
    modules = (Path(__file__).parent / f"{name}.py" for name in TRAINING_MODULES)
    return package_hash(*TRAINING_PACKAGES) + _hash_files(modules)


def _hash_files(paths: Iterable[Path]) -> str:
    return hash_of([path.read_text(encoding="utf-8") for path in paths])


def _modules(class_path: str) -> set[str]:
    """The module that the path names and, for a user's class, those of its base classes."""
    module, _, name = class_path.rpartition(".")
    if module.partition(".")[0] in LIBRARIES:
        return {module}
    bases = getattr(getattr(sys.modules.get(module), name, None), "__mro__", ())
    return {module} | ({base.__module__ for base in bases} - sys.stdlib_module_names)


def _source(module: str) -> str:
    try:
        return inspect.getsource(sys.modules[module])
    except (KeyError, OSError, TypeError):  # A notebook's classes have no file.
        return module
