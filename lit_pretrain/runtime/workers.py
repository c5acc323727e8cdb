"""The process that a job runs in: its thread, its GPU and its memory."""

import itertools
import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import joblib
import psutil
import torch
from filelock import BaseFileLock, FileLock, Timeout
from joblib.externals.loky import process_executor

from lit_pretrain.runs.private import cache_folder
from lit_pretrain.runtime import devices
from lit_pretrain.runtime.memory import keep_freed_memory
from lit_pretrain.runtime.signals import STOPPING

_one_job_at_a_time = threading.Lock()


def prepare_worker(study: int) -> None:
    """For a process of our own, which the process `study` has started."""
    # joblib takes 300 MB of growth for a leak, and would restart the worker again and again.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    keep_freed_memory()
    for number in STOPPING:  # The study tells its workers when to stop, once they can save.
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_exit_with, args=[study], daemon=True).start()


def _exit_with(study: int) -> None:
    """A killed study's workers would train on, beside those of its next start."""
    with suppress(psutil.NoSuchProcess):  # On Windows, an orphan's parent ID never changes.
        watched = psutil.Process(study)
        while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def usable_workers(accelerator: str) -> int:
    return gpu_count(accelerator) or int(joblib.cpu_count())


@contextmanager
def isolated() -> Iterator[None]:
    """One job on one thread, since sums round differently on different numbers of threads."""
    with _one_job_at_a_time, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def gpu_count(accelerator: str) -> int:
    return devices.working_gpus() if devices.choose(accelerator) == "cuda" else 0


def own_gpu(accelerator: str) -> int | None:
    """One that no other live worker has, or else one that the fewest have."""
    count = gpu_count(accelerator)
    return _claim_gpu(count)[0] if count else None


@cache
def _claim_gpu(count: int) -> tuple[int, BaseFileLock]:
    """The lock is kept while this process lives. The system frees it, however that ends."""
    folder = cache_folder() / "gpus"
    folder.mkdir(parents=True, exist_ok=True)
    # An index means another GPU on another machine, or under another CUDA_VISIBLE_DEVICES.
    names = [torch.cuda.get_device_properties(index).uuid for index in range(count)]
    places = ((turn, index) for turn in itertools.count() for index in range(count))
    while True:
        turn, index = next(places)
        lock = FileLock(folder / f"{names[index]}-{turn}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return index, lock
