"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class LitPretrainError(Exception):
    """Its message names the thing, the cause and the way out.

    Attributes:
        on_all_ranks: Whether every process of a run has raised the same.
    """

    on_all_ranks = False


class ConfigError(LitPretrainError):
    """Settings that are out of range, contradict each other or don't suit the data's shape."""


class DataError(LitPretrainError):
    """Data that is missing, damaged or outside the range that the model assumes."""


class RunError(LitPretrainError):
    """A run folder or checkpoint that can't be read or written."""


class TrainingError(LitPretrainError):
    """Training that ended without a usable model."""

    on_all_ranks = True


class Stopped(LitPretrainError):
    """Work that a signal has ended, after it was saved."""

    on_all_ranks = True

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.status = 128 + signal

    def __str__(self) -> str:
        return "Stopped, and saved. The same command with the same --out goes on from here."


def require(condition: object, message: str) -> None:
    """Refuse a setting unless the condition holds."""
    if not condition:
        raise ConfigError(message)


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Puts the subject before any refusal of a setting."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{subject}: {error}") from None
