"""W&B and TensorBoard. Neither is imported, let alone contacted, unless it is asked for."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from pytorch_lightning.loggers import Logger, TensorBoardLogger, WandbLogger

from lit_pretrain.errors import RunError, require
from lit_pretrain.runs import folder
from lit_pretrain.runs.files import read_json, write_json

WANDB_RUN = "wandb.json"
LOGGED = "logged.json"
PROJECT = "lit-pretrain"


@dataclass(frozen=True)
class Tracking:
    """Where a run is logged, besides its own folder.

    Args:
        wandb: The W&B project. Empty for the sweep's, or else the default one. None for no W&B.
        tensorboard: Whether to write TensorBoard's files.
    """

    wandb: str | None = None
    tensorboard: bool = False

    def __post_init__(self) -> None:
        for extra, wanted in (("wandb", self.wandb is not None), ("tensorboard", self.tensorboard)):
            require(
                not wanted or find_spec(extra),
                f"--{extra} needs an extra: pip install '.[{extra}]'.",
            )

    def log_in(self) -> None:
        """Fails now if it is going to, and not after the training."""
        if self.wandb is not None and os.environ.get("WANDB_MODE") not in ("offline", "disabled"):
            import wandb

            with _reaching_wandb():
                wandb.login(verify=True)

    def still_due(self, out: Path) -> "Tracking":
        """Without the places that have had this finished work."""
        logged = _logged(out)
        return Tracking(
            None if logged.get("wandb") == self._project else self.wandb,
            self.tensorboard and "tensorboard" not in logged,
        )

    @contextmanager
    def loggers(self, out: Path, config: dict[str, Any]) -> Iterator[list[Logger]]:
        """Those of a run folder. Every start in that folder continues the same runs."""
        loggers: list[Logger] = []
        if self.tensorboard:
            loggers.append(
                TensorBoardLogger(out, "tensorboard", version="", default_hp_metric=False)
            )
        if self.wandb is not None:
            loggers.append(self._wandb_logger(out, config))
        status = 1
        try:
            yield loggers
            status = 0
        finally:
            for logger in loggers:
                logger.finalize("failed" if status else "success")
                if isinstance(logger, WandbLogger):
                    logger.experiment.finish(status)
        if loggers and folder.is_complete(out):
            places = {"tensorboard": "tensorboard"} if self.tensorboard else {}
            places |= {} if self.wandb is None else {"wandb": self._project}
            write_json(out / LOGGED, _logged(out) | places)

    @property
    def _project(self) -> str:
        return self.wandb or os.environ.get("WANDB_PROJECT") or PROJECT

    def _wandb_logger(self, out: Path, config: dict[str, Any]) -> WandbLogger:
        self.log_in()
        if not (out / WANDB_RUN).exists():
            write_json(
                out / WANDB_RUN, {"id": os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6)}
            )
        identifier = str(read_json(out / WANDB_RUN)["id"])
        logger = WandbLogger(
            out.name, out.absolute(), id=identifier, project=self._project, config=config
        )
        with _reaching_wandb():
            _ = logger.experiment  # Lightning would only start the run at its first use.
        return logger


def _logged(out: Path) -> dict[str, str]:
    return dict(read_json(out / LOGGED)) if (out / LOGGED).exists() else {}


@contextmanager
def _reaching_wandb() -> Iterator[None]:
    import wandb

    try:
        yield
    except (wandb.Error, ValueError, OSError) as error:
        raise RunError(
            f"Can't log in to W&B and start a run: {str(error).rstrip('.')}. Run `wandb login`, "
            "set WANDB_MODE=offline, or leave out --wandb."
        ) from None


def log_study(loggers: list[Logger], table: pd.DataFrame, summary: str, report: Path) -> None:
    means = table.groupby(["method", "labels"])[["val_error", "test_error"]].mean()
    errors = {f"{kind}/{method}/{n}": error for (method, n, kind), error in means.stack().items()}
    for logger in loggers:
        logger.log_metrics(errors, 0)
        if isinstance(logger, TensorBoardLogger):
            logger.experiment.add_text("verdict", "    " + summary.replace("\n", "\n    "))
        elif isinstance(logger, WandbLogger):
            import wandb

            page = wandb.Html(
                report.read_text(encoding="utf-8"), inject=False, data_is_not_path=True
            )
            logger.experiment.log({"results": wandb.Table(dataframe=table), "report": page})
            logger.experiment.summary["verdict"] = summary
