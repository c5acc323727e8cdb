"""Keeps prepared data under a size limit, by dropping what has gone unused for longest.

A process lists the entries that it uses in a file of its own, and holds a lock on that list. The
system frees the lock however the process ends.
"""

import math
import os
import re
import secrets
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from lit_pretrain.errors import require
from lit_pretrain.runs.private import FILE_MODE, cache_errors

LIMIT_VARIABLE, DEFAULT_GB = "LIT_PRETRAIN_CACHE_GB", 20
ENTRY = re.compile(r"\.?([0-9a-f]{32})\.(bin|json|lock)(\.\d+\.partial)?")


def lock_on(path: Path) -> BaseFileLock:
    return FileLock(path.with_suffix(".lock"), mode=FILE_MODE, thread_local=False)


def use(entry: Path) -> None:
    """Shield an entry, made or not, for as long as this process runs."""
    with cache_errors(), lock_on(entry.parent / "pruning"):
        uses, _ = _own_list(entry.parent, os.getpid())
        is_first = not uses.exists()
        uses.touch(FILE_MODE)
        if entry.stem not in (listed := uses.read_text(encoding="ascii")):
            with uses.open("a", encoding="ascii") as file:
                file.write(f"\n{entry.stem}" if listed else entry.stem)
        with suppress(FileNotFoundError):
            os.utime(entry)  # Many disks don't keep the time of access.
    if is_first:
        prune(entry.parent)


def prune(folder: Path, room: int = 0) -> None:
    """Until `room` more bytes fit under the limit, or all that is left is in use."""
    with cache_errors(), lock_on(folder / "pruning"):
        needed, total = _in_use(folder), room
        idle: dict[str, list[tuple[float, int, Path]]] = defaultdict(list)
        for path in folder.iterdir():
            if not (match := ENTRY.fullmatch(path.name)):
                continue
            with suppress(FileNotFoundError):  # A writer has just renamed it.
                status = path.stat()
                total += status.st_size
                if match[1] not in needed:
                    used = status.st_mtime if path.suffix in (".bin", ".json") else 0.0
                    idle[match[1]].append((used, status.st_size, path))
        limit = _limit()
        for files in sorted(idle.values(), key=max):
            is_debris = not max(files)[0]  # A killed writer's.
            if total > limit or is_debris:
                for _, size, path in files:
                    with suppress(PermissionError):  # Windows keeps a file that is open.
                        path.unlink(missing_ok=True)
                        total -= size


def _limit() -> float:
    given = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GB
    try:
        gigabytes = float(given)
    except ValueError:
        gigabytes = math.nan
    require(gigabytes >= 0, f"{LIMIT_VARIABLE} must be a number of gigabytes, not {given}.")
    return gigabytes * 1e9


@cache
def _own_list(folder: Path, process: int) -> tuple[Path, BaseFileLock]:
    uses = folder / f"process-{process}-{secrets.token_hex(4)}.uses"  # Machines may share a disk.
    lock = lock_on(uses)
    lock.acquire()
    return uses, lock


def _in_use(folder: Path) -> set[str]:
    """By the processes that still run. The lists of the others are removed."""
    needed: set[str] = set()
    for uses in folder.glob("process-*.uses"):
        try:
            with lock_on(uses).acquire(blocking=False):
                uses.unlink()
            uses.with_suffix(".lock").unlink(missing_ok=True)
        except Timeout:
            needed.update(uses.read_text(encoding="ascii").split())
    return needed
