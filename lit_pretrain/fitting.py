"""`fit`: one stage, trained in a run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from jsonargparse import Namespace
from pytorch_lightning import LightningDataModule, seed_everything
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import CSVLogger

from lit_pretrain import identity, training
from lit_pretrain.callbacks import Pictures, Progress
from lit_pretrain.callbacks.resume_point import ResumePoint
from lit_pretrain.datamodules import DataModule, Split
from lit_pretrain.datamodules.examples import digest
from lit_pretrain.errors import RunError, TrainingError, require
from lit_pretrain.modules import Stage
from lit_pretrain.parsing import Config, Parser, as_yaml
from lit_pretrain.runs import checkpoint, folder
from lit_pretrain.runs.files import read_json, write_json

SECONDS_BETWEEN_SAVES = 30


@dataclass
class Run:
    """What `fit` did: `finished`, `resumed`, found `complete`, or only `tried` a few batches."""

    folder: Path
    outcome: str
    metrics: dict[str, float]


def fit(parser: Parser, settings: Namespace, name: str) -> Run:
    config = parser.plain(settings)
    seed = settings.seed_everything
    require(0 <= seed < 2**32, f"seed_everything must be from 0 to {2**32 - 1}, not {seed}.")
    seed_everything(seed, verbose=False)
    built = parser.build(settings)
    stage, data, trainer = built.model, built.data, dict(vars(built.trainer))
    if trainer["fast_dev_run"]:
        training.train(stage, data, trainer | training.SILENT)
        return Run(Path(), "tried", {})
    hashes = _identify(config, stage, data)
    out = settings.out or folder.new_folder(name)
    with folder.claim(out, hashes, as_yaml(config)):
        if folder.is_complete(out):
            return Run(out, "complete", read_json(out / folder.METRICS))
        resume = _resume_from(out, settings.ckpt_path)
        try:
            training.train(stage, data, writing_to(out, trainer), resume)
        except TrainingError:
            (out / folder.RESUME).unlink(missing_ok=True)  # Resuming would fail in the same way.
            raise
        metrics: dict[str, float] = {}
        try:
            for split in _splits_to_score(stage, settings.test_at_end):
                metrics |= training.evaluate(stage.network, data, split, trainer["accelerator"])
        finally:  # Training has finished, and a fault in scoring must not lose its model.
            write_json(out / folder.METRICS, metrics)
            checkpoint.save(stage.network, out / checkpoint.MODEL)
            (out / folder.RESUME).unlink(missing_ok=True)
    return Run(out, "resumed" if resume else "finished", metrics)


def _splits_to_score(stage: Stage, test: bool) -> list[Literal["val", "test"]]:
    if stage.network.input_shape != stage.feeds[0].shape("val"):
        return []  # It was pretrained on a source of another shape.
    return ["val", "test"] if test and stage.network.classes else ["val"]


def _identify(config: Config, stage: Stage, data: LightningDataModule) -> folder.Identity:
    fingerprints = []
    if isinstance(data, DataModule):
        splits: tuple[Split, ...] = (stage.training_split, stage.statistics_split(), "val", "test")
        fingerprints = [data.split(split).fingerprint for split in splits]
    parent = checkpoint.load(stage.pretrained).state_dict() if stage.pretrained else {}
    return {
        "config": identity.config_hash(config),
        "data": identity.hash_of(fingerprints),
        "pretrained weights": digest(*parent.values()),
        "code": identity.code_hash({key: config[key] for key in ("model", "data", "trainer")}),
    }


def _resume_from(out: Path, given: Path | None) -> Path | None:
    path = out / folder.RESUME if (out / folder.RESUME).exists() else given
    if path is not None and "loops" not in checkpoint.read(checkpoint.find_model(path)):
        raise RunError(f"{path} is a finished model. To train it further, use --model.pretrained.")
    return path


def writing_to(out: Path, trainer: dict[str, Any]) -> dict[str, Any]:
    """The trainer's settings, with the logs, pictures, progress bar and saves of a run."""
    given = trainer["callbacks"] or []
    callbacks = list(given) if isinstance(given, list) else [given]
    if not any(isinstance(callback, Pictures) for callback in callbacks):
        callbacks.append(Pictures())
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if not has_bar and trainer["enable_progress_bar"] is not False:
        callbacks.append(Progress())
    if trainer["enable_checkpointing"] is not False:
        callbacks.append(ResumePoint(out / folder.RESUME, SECONDS_BETWEEN_SAVES))
    logger = CSVLogger(out, name="logs") if trainer["logger"] in (None, True) else trainer["logger"]
    return trainer | {"callbacks": callbacks, "logger": logger, "default_root_dir": out}
