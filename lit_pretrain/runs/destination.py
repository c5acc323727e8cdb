"""Which files `--to` may replace."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lit_pretrain.errors import DataError, RunError
from lit_pretrain.runs import folder
from lit_pretrain.runs.files import hash_of_file
from lit_pretrain.runs.identity import hash_of, objects
from lit_pretrain.runs.private import own_folder, private_file

# Not `root`, which holds more than the data.
PATH_SETTING = re.compile(r"unlabeled|test|(.*_)?(path|dir|folder)")


@contextmanager
def writing(
    command: str, to: Path, run: Path | None, data: Path | None = None, overwrite: bool = False
) -> Iterator[None]:
    """Refuse, before the work, to lose anything at `to`. Afterwards, remember what was written."""
    try:
        if to.exists():
            _check(command, to, run, data, overwrite)
    except OSError as error:
        raise RunError(f"Can't write {to}: {error.strerror}.") from None
    yield
    # Without a cache the output is still good, and only its replacement needs --overwrite.
    with suppress(DataError, RunError, OSError), private_file(_receipt(to)) as file:
        file.write(_signature(command, to))


def _check(command: str, to: Path, run: Path | None, data: Path | None, overwrite: bool) -> None:
    if to.is_dir():
        raise RunError(f"{to} is a folder. Give --to a file.")
    is_own = _is_own(command, to)
    # Answers may be kept in a folder of images, but a file that is read is always data.
    places = [to] if is_own else [to, *to.resolve().parents, *_folders_above(to)]
    if run and any(path.samefile(place) for path in _data_of(run) for place in places):
        raise RunError(f"{to} is part of the run's data. Choose another --to.")
    if data and data.exists() and any(map(data.samefile, places)):
        role = "part of --data" if data.is_dir() else "the data itself"
        raise RunError(f"{to} is {role}. Choose another --to.")
    if not (is_own or overwrite):
        raise RunError(
            f"{to} exists, and isn't as an earlier {command} left it. Choose another --to, "
            "or add --overwrite."
        )


def _folders_above(link: Path) -> list[Path]:
    """Those of the name itself, wherever it leads."""
    parent = link.parent.resolve()
    return [parent, *parent.parents]


def _is_own(command: str, to: Path) -> bool:
    try:
        return _receipt(to).read_bytes() == _signature(command, to)
    except (DataError, OSError):
        return False


def _receipt(to: Path) -> Path:
    return own_folder("outputs") / hash_of(str(to.resolve()))


def _signature(command: str, to: Path) -> bytes:
    return f"{command} {hash_of_file(to)}".encode()


def _data_of(run: Path) -> Iterator[Path]:
    """The paths in the run's data module, and in any that it holds."""
    config = folder.stored_config(run if run.is_dir() else run.parent)
    for module in objects(config.get("data")):
        settings = module.get("init_args")
        is_ours = str(module["class_path"]).startswith("lit_pretrain.")
        settings = settings if isinstance(settings, dict) else {}
        lists = settings.get("label_lists") if is_ours else None
        named = [("path", own) for own in lists] if isinstance(lists, list) else []
        for name, value in (*settings.items(), *named):
            with suppress(TypeError, OSError, RuntimeError):  # Not every setting can be a path.
                path = Path(value).expanduser()
                # Labels may have a file of their own, and a user's class has names of its own.
                is_file = path.is_file() and (
                    name == "label" or path.suffix.lower() == ".npy" or not is_ours
                )
                if is_file or (PATH_SETTING.fullmatch(name) and path.exists()):
                    yield path
