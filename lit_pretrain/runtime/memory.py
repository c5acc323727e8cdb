"""How a process of our own manages memory. An import never changes that."""

import ctypes
import gc
import platform

TRIM_THRESHOLD, MOST_MAPPINGS = -1, -4
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the page faults slow every step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(TRIM_THRESHOLD, 2**29)
        ctypes.CDLL(None).mallopt(MOST_MAPPINGS, 0)


def collect_less_often() -> None:
    """Each full collection walks through all of torch and Lightning, for a quarter of a second."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
