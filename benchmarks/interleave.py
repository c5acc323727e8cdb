"""Times rivals in turns, so that a change in the machine's load falls on all of them alike."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
from pytorch_lightning import Callback

Timed = Callable[[], float]
"""Does the work once, and returns the seconds that count."""


class Stopwatch(Callback):
    """The whole training loop: loading, steps, checks, logs, pictures and the progress bar."""

    def on_train_start(self, *_: Any) -> None:
        self.started = time.perf_counter()

    def on_train_end(self, *_: Any) -> None:
        self.seconds = time.perf_counter() - self.started


def whole(work: Callable[[], object]) -> Timed:
    def timed() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return timed


def interleave(rivals: Mapping[str, Timed], rounds: int, warm_up: bool) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + warm_up):
        for name, timed in rivals.items():
            seconds[name].append(timed())
    return {name: times[warm_up:] for name, times in seconds.items()}


def report(seconds: Mapping[str, list[float]], ours: str, threads: int) -> None:
    """Each rival's time, and the median of its ratios to ours within a round."""
    print(f"{platform.machine()}, {threads} of {os.cpu_count()} cores, torch {torch.__version__}")
    for name, times in seconds.items():
        ratios = [theirs / own for theirs, own in zip(times, seconds[ours], strict=True)]
        print(
            f"{name:28}{statistics.median(times):8.2f} s {statistics.median(ratios):7.2f}× ours "
            f"({min(ratios):.2f} to {max(ratios):.2f}, {len(times)} rounds)"
        )
