"""SIGTERM and Ctrl-C as a request to stop, which is met once work has been saved."""

import signal
import threading
from collections.abc import Callable
from typing import Any

STOPPING = (signal.SIGTERM, signal.SIGINT)


class Listener:
    """Notes the first signal between `start` and `stop`. A second Ctrl-C interrupts at once.

    Attributes:
        received: The signal's number, or 0.
    """

    def __init__(self, notify: Callable[[], None] = lambda: None) -> None:
        self.received, self._notify = 0, notify
        self._replaced: dict[signal.Signals, Any] = {}

    def start(self) -> None:
        self.received = 0
        if threading.current_thread() is threading.main_thread():
            self._replaced = {number: signal.signal(number, self._note) for number in STOPPING}

    def stop(self) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, handler)
        self._replaced = {}

    def _note(self, number: int, _: object) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or number
        self._notify()
