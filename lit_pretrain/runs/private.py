"""The cache folder, which holds copies of users' data, and so is for its owner's eyes only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from lit_pretrain.errors import DataError
from lit_pretrain.runs.files import replacing

FILE_MODE, FOLDER_MODE = 0o600, 0o700


def cache_folder() -> Path:
    named = os.environ.get("LIT_PRETRAIN_CACHE")
    return Path(named).expanduser().absolute() if named else user_cache_path("lit-pretrain")


def own_folder(*names: str) -> Path:
    """One that only we write to. The cache folder may hold other files, and have other users."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    folder = cache_folder().joinpath(f"lit-pretrain-{user}", *names)
    with cache_errors():
        for path in (*reversed(folder.parents), folder):  # `parents=True` would ignore the mode.
            if not path.is_dir():
                path.mkdir(FOLDER_MODE, exist_ok=True)
    return folder


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """To write to. It takes the place of `path`, and others can't read it at any time."""
    with replacing(path) as partial:
        partial.touch(FILE_MODE)
        with partial.open("wb") as file:
            yield file


@contextmanager
def cache_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Can't write to the cache in {cache_folder()}: {error.strerror}. "
            "Set LIT_PRETRAIN_CACHE to another folder."
        ) from None
