"""The allocator's settings, for a process of our own. An import never changes them."""

import ctypes
import platform

TRIM_THRESHOLD, MOST_MAPPINGS = -1, -4


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the page faults slow every step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(TRIM_THRESHOLD, 2**29)
        ctypes.CDLL(None).mallopt(MOST_MAPPINGS, 0)
