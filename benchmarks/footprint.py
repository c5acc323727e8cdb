"""The private memory that some work takes, on Linux. Pages of mapped files aren't private."""

import multiprocessing
import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def in_own_process(work: Callable[..., T], *arguments: object) -> tuple[T, int]:
    """Its result, and the most private bytes that its process was seen to hold."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        status = Path(f"/proc/{pool.submit(os.getpid).result()}/status")
        running, most = pool.submit(work, *arguments), 0
        while wait([running], timeout=0.05).not_done:
            most = max(most, int(re.findall(r"RssAnon:\s*(\d+) kB", status.read_text())[0]))
        return running.result(), 1024 * most
