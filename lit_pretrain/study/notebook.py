"""Studies from Python: data in memory goes in, and results that a notebook shows come out."""

import html
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from lit_pretrain import configs, prediction
from lit_pretrain.datamodules.cache import keep
from lit_pretrain.errors import RunError, require
from lit_pretrain.inputs import Options, open_reader
from lit_pretrain.inputs.arrays import without_minus_one
from lit_pretrain.layers import Network
from lit_pretrain.runs import folder, load
from lit_pretrain.study import command, results
from lit_pretrain.study.best import BEST
from lit_pretrain.study.findings import Comparison, Findings
from lit_pretrain.study.flags import read_study
from lit_pretrain.study.statistics import Interval
from lit_pretrain.study.store import Store

REPORT_HEIGHT = 900


@dataclass(frozen=True)
class Report:
    """A study's page, which a notebook shows inline."""

    path: Path

    def _repr_html_(self) -> str:
        page = html.escape(self.path.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" width="100%" height="{REPORT_HEIGHT}"></iframe>'


class Study:
    """A finished study.

    Args:
        path: Its folder.

    Attributes:
        results: A row for each model.
        verdict: In words, under the table of errors.
        report: The page, which a notebook shows inline.
    """

    def __init__(self, path: str | Path) -> None:
        self.folder = Path(path)
        folder.stored_identity(self.folder)
        if not (self.folder / folder.SUMMARY).exists():
            raise RunError(f"{self.folder} isn't a finished study.")
        self.verdict = (self.folder / folder.SUMMARY).read_text(encoding="utf-8")
        self.results = pd.read_csv(self.folder / folder.RESULTS)
        self.report = Report(self.folder / command.REPORT)

    @cached_property
    def best(self) -> Network:
        """The model in `best/`."""
        return load(self.folder / BEST)

    def predict(self, data: Any) -> pd.DataFrame:
        """The best model's answers, as `lit-pretrain predict` gives them."""
        return prediction.answers(self.best, open_reader(_as_file(data), Options()))

    def contrast(self, method: str, control: str, labels: int | None = None) -> Interval:
        """The control's test error less the method's, by default at the largest budget."""
        findings = self._findings
        arms = {a.name: a for a in findings.arms if a.labels == (labels or findings.budgets[-1])}
        require(arms, f"The study's budgets are {findings.budgets}, and not {labels}.")
        for name in (method, control):
            require(name in arms, f"No method is named {name}. Choose from: {', '.join(arms)}.")
        return Comparison(arms[method], arms[control]).gain

    @cached_property
    def _findings(self) -> Findings:
        parser, settings, _ = read_study(["--config", str(self.folder / folder.CONFIG)])
        graph = command.expand(parser, settings, folder.stored_identity(self.folder)["code"])
        if graph.data_hash() != folder.stored_identity(self.folder)["data"]:
            raise RunError(
                f"The data of {self.folder} has changed, so its predictions can't be scored."
            )
        return Findings(graph, results.gather(graph, Store(self.folder), {}))

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def compare(
    data: Any = None,
    y: Any = None,
    *,
    unlabeled: Any = None,
    source: Any = None,
    test: Any = None,
    config: str | Path | None = None,
    **options: Any,
) -> Study:
    """`lit-pretrain compare`, from Python.

    Args:
        data: A path, an array, a DataFrame, or a torch `Dataset` of inputs or of (input, label).
        y: The labels, unless the data holds them. −1, NaN, None or empty text means unlabelled.
        unlabeled: More examples, in any of those forms.
        source: Examples from a related domain.
        test: Labelled examples to test on: a form that holds its labels, or (inputs, labels).
        config: A file or a shipped config, in place of the study that the data suggests.
        options: Any other flag, such as `out="runs/mine"`, `folds=3` or `group="patient"`.
    """
    label = options.get("label") or "label"
    given = {"data": (data, y), "unlabeled": (unlabeled,), "source": (source,)}
    given["test"] = test if isinstance(test, tuple) else (test,)
    flags = [f"--config={configs.find(str(config))}"] if config else []
    flags += [
        f"--{name}={_as_file(*parts, label=label)}"
        for name, parts in given.items()
        if parts[0] is not None
    ]
    for name, value in options.items():
        flags.append(f"--{name}={value if isinstance(value, str | Path) else json.dumps(value)}")
    return Study(command.compare(*read_study(flags)))


def _as_file(data: Any, y: Any = None, label: str = "label") -> Path:
    """A study's workers, and its later starts, read the data from a file."""
    if isinstance(data, str | Path):
        require(y is None, "A file holds its own labels. Leave out y, and name them with label.")
        return Path(data).expanduser().absolute()
    if isinstance(data, torch.utils.data.Dataset):
        data, own = _collected(data)
        y = own if y is None else y
    require(
        y is None or len(y) == len(data), f"There are {len(data):,} examples, and y needs as many."
    )
    buffer = io.BytesIO()
    if isinstance(data, pd.DataFrame):
        table = data.rename(columns=str).reset_index(drop=data.index.names == [None])
        table = table if y is None else table.assign(**{label: _labels(y)})
        mixed = table.select_dtypes(include=["object", "string"])
        table.astype(dict.fromkeys(mixed, "string")).to_parquet(buffer)
        return keep(buffer.getvalue(), "table.parquet")
    arrays: dict[str, Any] = {"x": _array(data)} | ({} if y is None else {label: _labels(y)})
    np.savez(buffer, **arrays)
    return keep(buffer.getvalue(), "arrays.npz")


def _collected(dataset: Any) -> tuple[np.ndarray, np.ndarray | None]:
    is_stream = isinstance(dataset, torch.utils.data.IterableDataset)
    items = list(dataset) if is_stream else [dataset[index] for index in range(len(dataset))]
    require(
        items and not isinstance(items[0], Mapping),
        "A Dataset must yield inputs, or (input, label).",
    )
    rows = [item if isinstance(item, tuple | list) else (item,) for item in items]
    inputs = [_array(row[0]) for row in rows]
    require(
        len({x.shape for x in inputs}) == 1, "The Dataset's inputs differ in shape. Resize them."
    )
    return np.stack(inputs), np.array([_array(row[1]).item() for row in rows]) if len(
        rows[0]
    ) > 1 else None


def _labels(y: Any) -> np.ndarray:
    """Numbers with NaN, or text that is empty, where there is no label."""
    values = _array(y)
    require(values.size == len(values), "y needs one label for each example, not one-hot rows.")
    labels = pd.Series(values.reshape(-1)).infer_objects()
    if not pd.api.types.is_numeric_dtype(labels) or labels.dtype == bool:
        return np.array(labels.mask(labels.isin([-1, "-1"])).fillna("").astype(str), dtype=str)
    return without_minus_one(labels.to_numpy(float, na_value=np.nan))


def _array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
