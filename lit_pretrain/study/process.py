"""The process that a job runs in: its thread, its GPU and its memory."""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import torch
from joblib.externals.loky import process_executor

from lit_pretrain.errors import require
from lit_pretrain.memory import keep_freed_memory
from lit_pretrain.signals import STOPPING

_one_job_at_a_time = threading.Lock()


def prepare_worker() -> None:
    """For a process of our own, which may keep the memory that it has used."""
    # joblib takes 300 MB of growth for a leak, and would restart the worker again and again.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    keep_freed_memory()
    for number in STOPPING:  # The study tells its workers when to stop, once they can save.
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_exit_with, args=[os.getppid()], daemon=True).start()


def _exit_with(parent: int) -> None:
    """A killed study's workers would train on, beside those of its next start."""
    while os.getppid() == parent:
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
    count = 0 if accelerator == "cpu" else torch.cuda.device_count()
    require(count or accelerator != "cuda", "There is no CUDA device. Leave out --accelerator.")
    return count


def own_gpu(accelerator: str) -> int | None:
    """Workers are numbered in the order of their start, so each takes another GPU."""
    count, number = gpu_count(accelerator), multiprocessing.current_process().name.split("-")[-1]
    return (int(number) if number.isdigit() else 0) % count if count else None
