"""What the checks that need many studies share: quick studies in this process, and saved rows."""

import contextlib
import io
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import lit_pretrain
from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.layers import Network
from lit_pretrain.runs.files import read_json
from lit_pretrain.runs.prediction import read_inputs

Row = dict[str, Any]


def quick_study(*data: Any, **options: Any) -> lit_pretrain.Study:
    return lit_pretrain.compare(*data, effort="quick", workers=1, **options)


@torch.no_grad()
def scores_on(model: Network, test: Path) -> Tensor:
    """As `predict` would find, but with a backbone's features from the cache."""
    features = Features(model)(Examples(torch.cat(list(read_inputs(model, test)))))
    return model.scores_from(features.view(-1, *model.feature_shape))


def true_error(model: Network, test: Path, labels: pd.Series) -> float:
    scores = scores_on(model, test)
    if model.regression:
        return float(((scores[:, 0].numpy() - labels) ** 2).mean() / labels.var(ddof=0))
    return float((np.array(model.classes)[scores.argmax(1)] != labels).mean())


def stated(study: lit_pretrain.Study, name: str = "test_error") -> list[float]:
    """A figure of `best/metrics.json` and the ends of its interval, in percent."""
    saved = read_json(study.folder / "best/metrics.json")
    return [100 * saved[name + end] for end in ("", "_low", "_high")]


def once(folder: Path, measure: Callable[[Path], Any]) -> Any:
    """What it finds in an empty folder, silently. A later run reads it back."""
    if not (saved := folder.with_suffix(".json")).exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with contextlib.redirect_stdout(quiet := io.StringIO()), contextlib.redirect_stderr(quiet):
            found = measure(folder)
        saved.write_text(json.dumps(found))
        shutil.rmtree(folder)
    return read_json(saved)
