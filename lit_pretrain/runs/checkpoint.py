"""A checkpoint: a format version, a plain-data description of the network, and its tensors."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from lit_pretrain.errors import LitPretrainError, RunError
from lit_pretrain.layers import Network
from lit_pretrain.layers.part import Part
from lit_pretrain.runs.files import write_bytes

FORMAT = 5
MODEL = "model.ckpt"
# A LightningModule holds the network under this name, so its checkpoints read like ours.
PREFIX = "network."
NAMING_KEYS = {"class_path", "_class_path", "_instantiator"}

Checkpoint = dict[str, Any]


def load(run: str | Path) -> Network:
    """The model of a finished run, in eval mode on the CPU.

    It maps raw input to logits, or to features if the run only pretrained, and has `classes`.

    Args:
        run: A run folder, or a checkpoint file.
    """
    path = find_model(run)
    checkpoint = read(path)
    try:
        network = from_checkpoint(checkpoint)
    except LitPretrainError as error:
        raise RunError(f"Can't load {path}. {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise RunError(f"{path} is damaged: its contents don't fit together ({error}).") from None
    if network.untrained:
        raise RunError(
            f"{path} holds untrained layers: {', '.join(sorted(network.untrained))}. "
            "Finish its training first."
        )
    return network.eval()


def save(network: Network, path: str | Path) -> None:
    """Write a checkpoint that `load` and `--model.pretrained` accept."""
    write(to_checkpoint(network), Path(path))


def find_model(run: str | Path) -> Path:
    path = Path(run).expanduser()
    if not path.exists():
        raise RunError(f"{path} doesn't exist. Give a run folder or a checkpoint.")
    if path.is_dir() and not (path / MODEL).is_file():
        hint = f"For a study, give {path / 'best'}." if (path / "best").is_dir() else ""
        raise RunError(f"{path} has no {MODEL}, so it isn't a finished run. {hint}".strip())
    return path / MODEL if path.is_dir() else path


def format_of(run: str | Path) -> int:
    return int(read(find_model(run))["format"])


def header(network: Network) -> Checkpoint:
    return {"format": FORMAT, "network": network.describe()}


def to_checkpoint(network: Network) -> Checkpoint:
    tensors = network.state_dict(prefix=PREFIX)
    return header(network) | {"state_dict": {k: t.to("cpu", copy=True) for k, t in tensors.items()}}


def from_checkpoint(checkpoint: Checkpoint) -> Network:
    tensors = {
        name.removeprefix(PREFIX): tensor
        for name, tensor in checkpoint["state_dict"].items()
        if name.startswith(PREFIX)
    }
    return Network.rebuild(checkpoint["network"], tensors)


def write(checkpoint: Checkpoint, path: Path) -> None:
    buffer = io.BytesIO()  # Straight to a file, torch would report a full disk as its own fault.
    torch.save(checkpoint, buffer)
    write_bytes(path, buffer.getvalue())


def read(path: Path) -> Checkpoint:
    """Plain data and tensors, which name no class but the parts that are already imported."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch doesn't look at the checksums.
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise RunError(f"Can't read {path}: {error.strerror}.") from None
    except Exception:  # Damaged bytes can raise nearly anything in the unpickler.
        raise RunError(f"{path} is truncated, damaged or not a lit-pretrain checkpoint.") from None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("format"), int):
        raise RunError(f"{path} is not a lit-pretrain checkpoint.")
    check_format(checkpoint["format"], path)
    try:
        _check_names(checkpoint)
    except RunError as error:
        raise RunError(f"Can't load {path}. {error}") from None
    return checkpoint


def _check_names(checkpoint: Checkpoint) -> None:
    """Other tools import what these keys name, so a file that has them isn't passed on."""
    waiting: list[Any] = [checkpoint]
    seen = set()  # A pickle can hold itself.
    while waiting:
        if isinstance(item := waiting.pop(), dict | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            entries = item if isinstance(item, dict) else dict(enumerate(item))
            waiting += entries.values()
            for key in NAMING_KEYS & entries.keys():
                Part.named(entries[key])


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise RunError(
            f"{path} has format {version}, but this release reads up to {FORMAT}. "
            "Upgrade lit-pretrain."
        )
