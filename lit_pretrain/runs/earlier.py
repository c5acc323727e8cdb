"""Finished work that another version of our code made. It is shown again, and never redone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lit_pretrain.errors import RunError
from lit_pretrain.runs import folder, identity


def made(out: Path | None) -> bool:
    """Whether the folder holds such work."""
    if out is None or not (folder.is_complete(out) and (out / folder.IDENTITY).exists()):
        return False
    return folder.stored_identity(out).get("code") not in (None, identity.our_code())


def confirm(out: Path, hashes: folder.Identity, config_today: Callable[[], Any]) -> str:
    """Refuse a command that asks for other work. Returns what the user should know of this work.

    Args:
        out: Its folder.
        hashes: Of the command. The data's is empty if this version can't read it.
        config_today: Parses the stored config, which so gains the settings added since.
    """
    stored = dict(folder.stored_identity(out))
    if stored.get("config") != hashes["config"]:
        stored["config"] = identity.config_hash(config_today())
    for part, value in hashes.items():
        if part not in ("code", "data") and stored.get(part, value) != value:
            raise RunError(
                f"{out} holds finished work with different {part}. Choose another --out."
            )
    notes = ["Another version of lit-pretrain made it, and these are that version's results."]
    if stored.get("data") != hashes["data"]:
        notes.append(
            "The data could not be confirmed as the same: it has changed, or this version reads "
            "or splits it differently."
        )
    if hashes["user code"] and "user code" not in stored:
        notes.append("Your own classes could not be confirmed as the same.")
    return "\n".join([*notes, "For this version's results, choose another --out."])
