"""Which files below a folder are images."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import limits
from lit_pretrain.wording import counted, listed

IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp",
    ".pbm", ".pgm", ".ppm",
)  # fmt: skip
# Skipping these would lose examples.
OTHER_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef")
SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "icon\r")


class Tree:
    """Leaves out hidden and system files, and doesn't follow a link back up.

    Args:
        root: A folder, or a single image.
        exclude: Patterns of files and folders to skip, which match the end of a path in the tree.

    Attributes:
        images: Each one's name within the tree, and its path, in the order of the names.
        others: The names of the files that aren't images.
    """

    def __init__(self, root: Path, exclude: Sequence[str]) -> None:
        self.root = root
        self._patterns = {as_text(p).strip("/").removeprefix("./"): 0 for p in exclude}
        self._folders: list[str] = []
        self._met: set[Path] = set()
        self._met_again = 0
        self.images: list[tuple[str, Path]] = []
        self.others: list[str] = []
        try:
            files = [(as_text(root.name), root)] if root.is_file() else self._walk(root, "", ())
            for name, path in files:
                self._add(name, path)
        except OSError as error:
            raise DataError(
                f"Can't read {error.filename}: {error.strerror}. Mend it, or --exclude it."
            ) from None
        self.images.sort()
        if not self.images:
            other = min(self.others, default=None)
            hint = f" To read a file such as {other}, give its own path." if other else ""
            left = " that --exclude leaves" if any(self._patterns.values()) else ""
            raise DataError(f"{root} holds no images{left}.{hint}")

    @property
    def notes(self) -> Iterator[str]:
        if self.others:
            files = counted(len(self.others), "file")
            yield f"Skipped as not images: {files}, such as {min(self.others)}."
        filled = {name.partition("/")[0] for name, _ in self.images}
        if empty := sorted(set(self._folders) - filled):
            yield f"Skipped as holding no images: the folders {listed(empty)}."
        for pattern, count in self._patterns.items():
            yield f"--exclude {pattern} matched {count:,} of {self.root.name}'s files and folders."

    def _add(self, name: str, path: Path) -> None:
        if name.lower().endswith(OTHER_IMAGE_SUFFIXES):
            raise DataError(
                f"{path} is in a format that can't be read. Save it as PNG or JPEG, or skip it "
                "with --exclude."
            )
        if not name.lower().endswith(IMAGE_SUFFIXES):
            self.others.append(name)
        elif path.is_file():
            self.images.append((name, path))
        else:
            raise DataError(f"{path} is a broken link or no file. Skip it with --exclude.")

    def _walk(
        self, folder: Path, prefix: str, above: tuple[Path, ...]
    ) -> Iterator[tuple[str, Path]]:
        if (real := folder.resolve()) in above:
            return
        self._check_limits(real, prefix, len(above))
        if len(above) == 1:
            self._folders.append(prefix[:-1])
        for entry in list(os.scandir(folder)):
            name = prefix + as_text(entry.name)
            is_hidden = entry.name.startswith(".") or entry.name.lower() in SYSTEM_NAMES
            if is_hidden or self._is_excluded(name):
                continue
            if entry.is_dir():
                yield from self._walk(Path(entry), f"{name}/", (*above, real))
            else:
                yield name, Path(entry)

    def _check_limits(self, real: Path, prefix: str, depth: int) -> None:
        self._met_again += real in self._met
        self._met.add(real)
        if depth > limits.DEEPEST_FOLDER:
            raise DataError(
                f"{self.root / prefix.partition('/')[0]} holds folders that are nested over "
                f"{limits.DEEPEST_FOLDER} deep. Flatten them, or skip it with --exclude."
            )
        if self._met_again > limits.MOST_FOLDERS_MET_AGAIN:
            raise DataError(
                f"In {self.root}, links lead to the same folders over "
                f"{limits.MOST_FOLDERS_MET_AGAIN:,} times, such as to {real}. Remove the links, or "
                "skip them with --exclude."
            )

    def _is_excluded(self, name: str) -> bool:
        for pattern in self._patterns:
            if fnmatch(f"/{name}", f"*/{pattern}"):
                self._patterns[pattern] += 1
                return True
        return False


def as_text(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
