"""The process that a job runs in: its thread, its GPU and its memory."""

import math
import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from joblib.externals.loky import process_executor

from lit_pretrain.errors import require
from lit_pretrain.memory import keep_freed_memory

_one_job_at_a_time = threading.Lock()


def prepare_worker() -> None:
    """For a process of our own, which may keep the memory that it has used."""
    # joblib takes 300 MB of growth for a leak, and would restart the worker again and again.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    keep_freed_memory()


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
