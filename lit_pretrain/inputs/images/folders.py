"""What the folders of a tree stand for: classes, splits, or something that isn't examples."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from lit_pretrain.errors import DataError
from lit_pretrain.wording import listed

PARTS = {
    "train": "", "training": "", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
UNLABELLED = ("unlabeled", "unlabelled")
MASK_WORDS = r"(masks?|segs?|segmentations?|labels?|anno|annotations?|gt|ground[ _-]?truths?)"
MASK_FILE = re.compile(rf"(?i)(.+?)([ _.-]{MASK_WORDS}(_\d+)?)|({MASK_WORDS}[ _.-])(.+)")
MASK_FOLDER = re.compile(rf"(?i)(.*[ _-])?{MASK_WORDS}")
IMAGE_FOLDER = re.compile(r"(?i)(.*[ _-])?(images?|imgs?)")


def places(names: Sequence[str], root: Path, all_are_classes: bool) -> list[tuple[str, str]]:
    """Each image's part and label."""
    paths = [tuple(name.split("/")[:-1]) for name in names]
    distinct = sorted(set(paths))
    is_split = not all_are_classes and _is_split(distinct)
    if not all_are_classes:
        _refuse_named_splits({path[0] for path in distinct if len(path) > 1}, root)
    found = {}
    for folders in distinct:
        part, below = "", folders
        if is_split and folders and not _is_unlabelled(folders[0]):
            part, below = _part_beside_train(root, folders[0]), folders[1:]
        if not all_are_classes:
            _refuse_stray_splits(root, folders, below, is_split)
        found[folders] = part, below[0] if below and not _is_unlabelled(below[0]) else ""
    return [found[folders] for folders in paths]


def parts(names: Sequence[str]) -> list[str]:
    """Each image's part, where folders name no classes. Only beside `train/` is any set aside."""
    tops = [name.partition("/")[0] for name in names]
    found = {top: _part(top) for top in set(tops)}
    return [found[top] or "" for top in tops] if "" in found.values() else [""] * len(tops)


def refuse_masks(names: Sequence[str], root: Path) -> None:
    """A mask is named like one and has a twin that isn't, so a class named `mask` is no mask."""
    paths = [PurePosixPath(name) for name in names]
    stems = {(path.parent, path.stem) for path in paths}
    homes: dict[tuple[PurePosixPath, str], set[str]] = {}
    for path in paths:
        homes.setdefault((path.parent.parent, path.stem), set()).add(path.parent.name)
    for path in paths:
        found, pattern = MASK_FILE.fullmatch(path.stem), None
        stem = (found[1] or found[7]) if found else path.stem
        if found and (path.parent, stem) in stems:
            pattern = f"*{found[2].rstrip('_0123456789')}*" if found[2] else f"{found[5]}*"
        elif MASK_FOLDER.fullmatch(folder := path.parent.name):
            twins = homes.get((path.parent.parent, stem), set()) - {folder}
            has_twin = (
                any(map(IMAGE_FOLDER.fullmatch, twins)) or (path.parent.parent, stem) in stems
            )
            pattern = folder if has_twin else None
        if pattern:
            raise DataError(
                f"{root / path} looks like the mask of another image, and masks aren't examples. "
                f'Skip them with --exclude "{pattern}". If they are examples, add '
                "--folders classes."
            )


def _is_split(paths: Sequence[tuple[str, ...]]) -> bool:
    """`train/` may be a class beside `bus/`, if it has no classes of its own."""
    tops = {path[0] for path in paths if path and not _is_unlabelled(path[0])}
    training = [path for path in paths if path and _part(path[0]) == ""]
    are_all_splits = all(_part(top) is not None for top in tops)
    return bool(training) and (are_all_splits or all(len(path) > 1 for path in training))


def merged(names: Sequence[str], labels: Sequence[str]) -> str | None:
    """A note, if every class has subfolders of the same names, which may be the real classes."""
    below: dict[str, set[str]] = {}
    for name, label in zip(names, labels, strict=True):
        if label:
            *subfolders, _ = f"/{name}".partition(f"/{label}/")[2].split("/")
            below.setdefault(label, set()).update(subfolders[:1])
    shared = sorted(set.intersection(*below.values())) if len(below) > 1 else []
    note = f"Each class has the subfolders {listed(shared)}, which were merged, and are no classes."
    return note if len(shared) > 1 else None


def _refuse_named_splits(tops: set[str], root: Path) -> None:
    """Such as `seg_train` and `seg_test`, which both hold folders."""
    for train in (top for top in tops if "train" in top.lower() and _part(top) is None):
        twins = {train.lower().replace("train", word) for word in ("test", "val", "valid")}
        if test := min((top for top in tops if top.lower() in twins), default=None):
            raise DataError(
                f"{root / train} and {test} look like splits. Give the first as --data and the "
                "second as --test. If they are classes, add --folders classes."
            )


def _part_beside_train(root: Path, folder: str) -> str:
    if (part := _part(folder)) is None:
        raise DataError(
            f"{root / folder} lies beside train/, but isn't val/, test/ or unlabeled/. Skip it "
            f'with --exclude "{folder}". If train is a class, add --folders classes.'
        )
    return part


def _refuse_stray_splits(
    root: Path, folders: tuple[str, ...], below: tuple[str, ...], is_split: bool
) -> None:
    """Among the classes, or inside one, where its images would be trained on."""
    if below and _is_unlabelled(below[0]):
        return
    for depth in range(int(is_split), len(below)):  # Below a split, any name can be a class.
        if _part(name := below[depth]):
            path = root.joinpath(*folders[: len(folders) - len(below) + depth + 1])
            raise DataError(
                f"{path} looks like a split, but no train/ lies beside it at the top. Move the "
                f'classes into train/ and {name}/, or skip it with --exclude "{name}". If it is a '
                "class, or belongs to one, add --folders classes."
            )


def _is_unlabelled(folder: str) -> bool:
    return folder.lower() in UNLABELLED


def _part(folder: str) -> str | None:
    """What a name such as `train` or `Test_Set` stands for. Training's part is empty text."""
    return PARTS.get(re.sub(r"[ _-]?(set|data|images)$", "", folder.lower()))
