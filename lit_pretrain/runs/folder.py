"""Which work a folder belongs to, so that no run overwrites another."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from lit_pretrain.errors import RunError
from lit_pretrain.runs import yaml_limits
from lit_pretrain.runs.checkpoint import FORMAT, MODEL, check_format
from lit_pretrain.runs.files import read_json, remove_partial_files, write_json, write_text
from lit_pretrain.runs.identity import hash_of

CONFIG = "config.yaml"
METRICS = "metrics.json"
RESUME = "last.ckpt"
IDENTITY = "run.json"
STAGES = "stages"
RESULTS = "results.csv"
SUMMARY = "summary.txt"
LOCK = ".lock"

Identity = Mapping[str, str]
"""A hash for each thing that decides the result: `config`, `data`, `code` and so on."""


def new_folder(name: str, identity: Identity) -> Path:
    """A folder under `runs/` that nothing else has. A requeued SLURM job gets its own again."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", name)
    if job := os.environ.get("SLURM_JOB_ID"):
        work = hash_of([value for part, value in identity.items() if "code" not in part])
        return Path("runs") / f"{name}-job{job}-{work[:8]}"
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = Path("runs") / (stem if attempt == 1 else f"{stem}-{attempt}")
        if not folder.exists() and _create(folder):
            break
    return folder


@contextmanager
def claim(folder: Path, identity: Identity, config: str) -> Iterator[None]:
    """Hold the folder for this work, unless it is in use or holds anything else."""
    _create(folder)
    if not folder.is_dir():
        raise RunError(f"{folder} is a file. Give --out a folder.")
    if (folder / IDENTITY).exists():
        stored_identity(folder)
    elif any(p.name[0] != "." for p in folder.iterdir()):
        raise RunError(f"{folder} holds other files. Give --out a new or an empty folder.")
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RunError(f"Another process is writing to {folder}. Choose another --out.") from None
    except OSError as error:
        raise RunError(f"Can't write to {folder}: {error.strerror}.") from None
    try:
        if any((folder / name).exists() for name in (MODEL, RESUME, STAGES, SUMMARY)):
            _check_identity(folder, identity)
        else:
            describe(folder, identity, config)
        remove_partial_files(folder)
        yield
    finally:
        lock.release()


def describe(folder: Path, identity: Identity, config: str) -> None:
    write_json(folder / IDENTITY, {"format": FORMAT, **identity})
    write_text(folder / CONFIG, config)


def holds_a_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in (IDENTITY, MODEL, RESUME, RESULTS))


def is_complete(folder: Path) -> bool:
    return (folder / MODEL).exists() or (folder / SUMMARY).exists()


def stored_config(folder: Path) -> dict[str, Any]:
    """As plain data, or empty if it can't be read: a model needs no config."""
    try:
        yaml_limits.check(text := (folder / CONFIG).read_bytes(), folder / CONFIG)
        config = yaml.safe_load(text)
    except (OSError, ValueError, yaml.YAMLError):
        return {}
    return config if isinstance(config, dict) else {}


def stored_identity(folder: Path) -> Identity:
    stored = read_json(folder / IDENTITY)
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise RunError(f"{folder / IDENTITY} isn't lit-pretrain's. Choose another --out.")
    check_format(stored["format"], folder)
    return stored


def _check_identity(folder: Path, identity: Identity) -> None:
    stored = stored_identity(folder)
    if "code" in stored and stored["code"] != identity["code"]:
        raise RunError(
            f"{folder} holds work by another version of lit-pretrain, whose different code this "
            "one can't continue. Finish it with that version, or choose another --out."
        )
    for part, value in identity.items():
        if stored.get(part) != value:
            raise RunError(
                f"{folder} holds a run with different {part}, which would be overwritten. "
                "Choose another --out, or delete that folder."
            )


def _create(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    except OSError as error:
        raise RunError(f"Can't create {folder}: {error.strerror}.") from None
    return True
