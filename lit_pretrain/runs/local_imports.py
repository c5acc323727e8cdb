"""The files of a user's project that some of its modules import, such as a wrapped model's."""

import ast
import sys
from collections.abc import Collection, Iterator
from pathlib import Path


def local_imports(modules: Collection[str], but: Collection[str]) -> list[Path]:
    """However indirectly. Installed packages, and those named in `but`, are left out."""
    waiting = []
    for name in modules:
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if file.suffix == ".py" and not {"site-packages", "dist-packages"} & set(file.parts):
            waiting.append((file, file.parents[name.count(".") + (file.stem == "__init__")]))
    given, found = {file for file, _ in waiting}, set()
    while waiting:
        file, root = waiting.pop()
        if file not in found and file.is_file():
            found.add(file)
            waiting += [(other, root) for other in _candidates(file, root, but)]
    return sorted(found - given)


def _candidates(file: Path, root: Path, but: Collection[str]) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for alias in node.names:
            path = file.parents[level - 1] if level else root
            parts = f"{module}.{alias.name}".strip(".").split(".")
            for part in parts if parts[0] not in but else ():
                path /= part
                yield from (path / "__init__.py", path.with_suffix(".py"))
