"""`fit`: one stage, trained in a run folder."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from jsonargparse import Namespace
from pytorch_lightning import LightningDataModule, seed_everything
from pytorch_lightning.callbacks import LambdaCallback, ProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger

from lit_pretrain import training
from lit_pretrain.callbacks import Monitor, Pictures, Progress
from lit_pretrain.callbacks.resume_point import SECONDS_BETWEEN_SAVES, ResumePoint
from lit_pretrain.datamodules import DataModule, Files, Split
from lit_pretrain.datamodules.adapters import adapter_of
from lit_pretrain.datamodules.examples import digest
from lit_pretrain.errors import (
    ConfigError,
    DataError,
    LitPretrainError,
    RunError,
    TrainingError,
    require,
)
from lit_pretrain.modules import Pretrainer, StageModule
from lit_pretrain.runs import checkpoint, earlier, folder, identity
from lit_pretrain.runs.files import read_json, write_json
from lit_pretrain.runtime.ranks import Ranks
from lit_pretrain.runtime.tracking import Tracking
from lit_pretrain.settings.parser import Config, Parser, as_yaml


@dataclass
class FitResult:
    """What `fit` did: `finished`, `resumed`, found `complete`, or only `tried` a few batches.

    Every rank but the first has only `helped`, and has nothing to report. The `note` is for
    a complete run that another version made.
    """

    folder: Path
    outcome: str
    metrics: dict[str, float] = field(default_factory=dict)
    note: str = ""


def fit(parser: Parser, settings: Namespace, name: str) -> FitResult:
    seed = settings.seed_everything
    require(0 <= seed < 2**32, f"seed_everything must be from 0 to {2**32 - 1}, not {seed}.")
    seed_everything(seed, verbose=False)
    config, built = parser.plain(settings), parser.build(settings)
    ranks = training.join_ranks(vars(built.trainer))
    try:
        run = _fit(parser, config, built, name, ranks)
    except LitPretrainError as error:
        # The first rank reports it. If another exited with it, Lightning would kill them all.
        if ranks.index == 0 or not error.on_all_ranks:
            raise
    return run if ranks.index == 0 else FitResult(Path(), "helped")


def _fit(parser: Parser, config: Config, built: Namespace, name: str, ranks: Ranks) -> FitResult:
    module, data, trainer = built.model, built.data, dict(vars(built.trainer))
    if trainer["fast_dev_run"]:
        training.train(module, data, trainer | training.SILENT)
        return FitResult(Path(), "tried")
    tracking = Tracking(built.wandb, built.tensorboard)
    if ranks.on_first(lambda: earlier.made(built.out)):
        return ranks.on_first(lambda: _recall(parser, config, built, tracking))
    trackers: list[Logger] = []
    with ExitStack() as claimed:

        def claim() -> tuple[Path, bool, Path | None]:
            hashes = _identify(config, module, data_hash(module, data))
            # The trainer's settings are left out, so that a checkpoint can be trained for longer.
            trained = {key: config[key] for key in ("model", "data", "seed_everything")}
            module.origin = {**hashes, "config": identity.config_hash(trained)}
            out = built.out or folder.new_folder(name, hashes)
            claimed.enter_context(folder.claim(out, hashes, as_yaml(config)))
            resume = _resume_from(out, built.ckpt_path, module.origin)
            if not (is_complete := folder.is_complete(out)):
                trackers.extend(claimed.enter_context(tracking.loggers(out, config)))
            return out, is_complete, resume

        out, is_complete, resume = ranks.on_first(claim)
        if is_complete:
            return (
                FitResult(out, "helped") if ranks.index else _complete(built, out, config, tracking)
            )
        settings = writing_to(out, module, trainer, built.save_seconds)
        if ranks.index == 0:  # By then, the data is read as a pretrained network needs it.
            settings["callbacks"].append(LambdaCallback(on_fit_start=lambda *_: _describe(data)))
        if trackers:
            own = settings["logger"] or []
            settings["logger"] = [*(own if isinstance(own, list) else [own]), *trackers]
        try:
            training.train(module, data, settings, resume)
        except TrainingError:
            if ranks.index == 0:  # Resuming would fail in the same way.
                (out / folder.RESUME).unlink(missing_ok=True)
            raise
        metrics = {} if ranks.index else _finish(built, out)
        for logger in module.trainer.loggers if metrics else ():
            logger.log_metrics(metrics, module.global_step)
            logger.save()
    return FitResult(out, "resumed" if resume else "finished", metrics)


def _describe(data: LightningDataModule) -> None:
    """So that a user sees whether the pool was found, and how few examples a score rests on."""
    if isinstance(data, Files):
        labelled = len(data.split("train")) if data.parts.pool else 0
        print(
            f"Examples: {len(data.split('unlabelled')):,} to learn from, {labelled:,} of them with "
            f"labels; {len(data.split('val')):,} to validate on; {len(data.split('test')):,} to "
            "test on.",
            flush=True,
        )
    print_notes(data)


def print_notes(data: LightningDataModule) -> None:
    for note in data.notes if isinstance(data, Files) else ():
        print(f"Note: {note}", flush=True)


def _recall(parser: Parser, config: Config, built: Namespace, tracking: Tracking) -> FitResult:
    """A run that another version finished, on data that this one may even refuse."""
    try:
        data = data_hash(built.model, built.data)
    except (ConfigError, DataError):
        data = ""
    hashes = _identify(config, built.model, data)
    note = earlier.confirm(built.out, hashes, lambda: parser.saved(built.out, config))
    return _complete(built, built.out, config, tracking, note)


def _complete(
    built: Namespace, out: Path, config: Config, tracking: Tracking, note: str = ""
) -> FitResult:
    # Another version's run isn't scored anew: today's test set may hold what it trained on.
    metrics = {} if note and not (out / folder.METRICS).exists() else _metrics(built, out)
    with tracking.still_due(out).loggers(out, config) as loggers:
        for logger in loggers:
            logger.log_metrics(metrics, 0)
    return FitResult(out, "complete", metrics, note)


def _finish(built: Namespace, out: Path) -> dict[str, float]:
    """The model is saved first, so that a fault or a stop in scoring can't lose it."""
    checkpoint.save(built.model.network, out / checkpoint.MODEL)
    (out / folder.RESUME).unlink(missing_ok=True)
    device = built.model.trainer.strategy.root_device
    return _metrics(built, out, 1 if device.index is None else [device.index])


def _metrics(built: Namespace, out: Path, devices: int | list[int] = 1) -> dict[str, float]:
    if not (out / folder.METRICS).exists():
        network, data = checkpoint.load(out), built.data
        scores: dict[str, float] = {}
        splits: list[Literal["val", "test"]] = ["val"]
        if built.test_at_end and network.classes:
            splits.append("test")
        if not hasattr(built.model, "adapters"):  # It makes bolts' validation set.
            data.prepare_data()
            data.setup("fit")
        if not network.classes and network.input_shape != adapter_of(data).shape("val"):
            splits = []  # It was pretrained on a source of another shape.
        own = getattr(built.model, "metrics", None)
        for split in splits:
            scores |= training.evaluate(
                network, data, split, built.trainer.accelerator, devices, own
            )
        write_json(out / folder.METRICS, scores)
    return dict(read_json(out / folder.METRICS))


def data_hash(module: StageModule, data: LightningDataModule) -> str:
    """Of all that the stage reads. A foreign data module's contents can't be known."""
    if not isinstance(data, DataModule):
        return identity.hash_of([])
    splits: tuple[Split, ...] = (*module.sources().splits, "val", "test")
    return identity.hash_of([*(data.split(split).fingerprint for split in splits), *data.classes])


def _identify(config: Config, module: StageModule, data: str) -> folder.Identity:
    parent = checkpoint.load(module.pretrained) if module.pretrained else None
    return {
        "config": identity.config_hash(config),
        "data": data,
        "pretrained weights": digest(*parent.state_dict().values())
        if parent
        else "".join(module.sources().weights_fingerprints),
        **identity.code_parts(
            [config["model"], config["data"], config["trainer"], parent and parent.describe()]
        ),
    }


def _resume_from(out: Path, given: Path | None, origin: folder.Identity) -> Path | None:
    path = out / folder.RESUME if (out / folder.RESUME).exists() else given
    if path is None:
        return None
    saved = checkpoint.read(path := checkpoint.find_model(path))
    if "loops" not in saved:
        raise RunError(f"{path} is a finished model. To train it further, use --model.pretrained.")
    for part, value in saved.get("origin", {}).items():
        if origin.get(part) != value:  # Its optimiser's settings would silently win.
            raise RunError(
                f"{path} was trained with different {part}, so this run can't continue it. To "
                "start from its weights, use --model.pretrained."
            )
    return path


def writing_to(
    out: Path, module: StageModule, trainer: dict[str, Any], seconds: float = SECONDS_BETWEEN_SAVES
) -> dict[str, Any]:
    """The trainer's settings, with the logs, pictures, progress bar and saves of a run."""
    given = trainer["callbacks"] or []
    callbacks = list(given) if isinstance(given, list) else [given]
    for kind in (Monitor, Pictures) if isinstance(module, Pretrainer) else (Pictures,):
        if not any(isinstance(callback, kind) for callback in callbacks):
            callbacks.append(kind())
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if not has_bar and trainer["enable_progress_bar"] is not False:
        callbacks.append(Progress())
    if trainer["enable_checkpointing"] is not False:
        callbacks.append(ResumePoint(out / folder.RESUME, seconds))
    logger = CSVLogger(out, name="logs") if trainer["logger"] in (None, True) else trainer["logger"]
    return trainer | {"callbacks": callbacks, "logger": logger, "default_root_dir": out}
