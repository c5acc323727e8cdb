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
from lit_pretrain.inputs.arrays import without_minus_one
from lit_pretrain.layers import Network
from lit_pretrain.runs import folder, load
from lit_pretrain.study import command, pairing
from lit_pretrain.study.best import BEST
from lit_pretrain.study.flags import read_study
from lit_pretrain.study.statistics import Interval

REPORT_HEIGHT = 900
GROUP = "group"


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
        self.results = pd.read_csv(
            self.folder / folder.RESULTS, dtype={"method": str, "network": str}
        )
        self.report = Report(self.folder / command.REPORT)

    @cached_property
    def best(self) -> Network:
        """The model in `best/`."""
        return load(self.folder / BEST)

    def predict(self, data: Any) -> pd.DataFrame:
        """The best model's answers, as `lit-pretrain predict` gives them."""
        return prediction.answers(self.best, _as_file(data))

    def contrast(self, method: str, control: str, labels: int | None = None) -> Interval:
        """The control's test error less the method's, by default at the largest budget."""
        require(
            (self.folder / pairing.LOSSES).exists(), "A transfer study's report has its contrasts."
        )
        table = self.results[self.results.labels == (labels or self.results.labels.max())]
        require(len(table), f"The study has no budget of {labels} labels.")
        is_on_several = table.groupby("method").network.transform("nunique") > 1
        names = table.method.where(~is_on_several, table.method + " (" + table.network + ")")
        for name in (method, control):
            require(
                name in set(names),
                f"No method is named {name}. Choose from: {', '.join(names.unique())}.",
            )
        return pairing.gain(
            self.folder, *(list(table.index[names == n]) for n in (method, control))
        )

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
            `group` may also hold each example's group.
    """
    label, is_quantity = options.get("label") or "label", options.get("task") == "regression"
    groups = None
    if not isinstance(options.get("group"), str | None):
        groups, options["group"] = options["group"], GROUP
    given = {"data": (data, y, groups), "unlabeled": (unlabeled,), "source": (source,)}
    given["test"] = test if isinstance(test, tuple) else (test,)
    flags = [f"--config={configs.find(str(config))}"] if config else []
    flags += [
        f"--{name}={_as_file(*parts, label=label, is_quantity=is_quantity)}"
        for name, parts in given.items()
        if parts[0] is not None
    ]
    for name, value in options.items():
        flags.append(f"--{name}={value if isinstance(value, str | Path) else json.dumps(value)}")
    return Study(command.compare(*read_study(flags)))


def _as_file(
    data: Any, y: Any = None, groups: Any = None, *, label: str = "label", is_quantity: bool = False
) -> Path:
    """A study's workers, and its later starts, read the data from a file."""
    if isinstance(data, str | Path):
        require(y is None and groups is None, "A file holds its own labels and groups. Name them.")
        return Path(data).expanduser().absolute()
    if isinstance(data, torch.utils.data.Dataset):
        data, own = _collected(data)
        y = own if y is None else y
    beside = (
        {}
        if y is None
        else {label: _labels(y, keeps_minus_one=not isinstance(data, pd.DataFrame) or is_quantity)}
    )
    beside |= {} if groups is None else {GROUP: _array(groups).astype(str)}
    for name, values in beside.items():
        given = "y" if name == label else name
        require(
            len(values) == len(data),
            f"There are {len(data):,} examples, and {given} needs as many.",
        )
    buffer = io.BytesIO()
    if isinstance(data, pd.DataFrame):
        table = (
            data.rename(columns=str).reset_index(drop=data.index.names == [None]).assign(**beside)
        )
        mixed = table.select_dtypes(include=["object", "string"])
        table.astype(dict.fromkeys(mixed, "string")).to_parquet(buffer)
        return keep(buffer.getvalue(), "table.parquet")
    np.savez(buffer, x=_array(data), **beside)  # type: ignore[arg-type]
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
    labels = [_array(row[1]).item() for row in rows if len(row) > 1]
    return np.stack(inputs), np.array(labels) if labels else None


def _labels(y: Any, keeps_minus_one: bool) -> np.ndarray:
    """Numbers with NaN, or text that is empty, where there is no label."""
    values = _array(y)
    require(values.size == len(values), "y needs one label for each example, not one-hot rows.")
    labels = pd.Series(values.reshape(-1)).infer_objects()
    if not pd.api.types.is_numeric_dtype(labels) or labels.dtype == bool:
        return np.array(labels.mask(labels.isin([-1, "-1"])).fillna("").astype(str), dtype=str)
    numbers = labels.to_numpy(float, na_value=np.nan)
    return numbers if keeps_minus_one else without_minus_one(numbers)


def _array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
