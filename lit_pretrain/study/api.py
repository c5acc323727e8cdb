"""Studies from Python: data in memory goes in, and results that a notebook shows come out."""

import html
import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from lit_pretrain import configs, inputs
from lit_pretrain.datamodules.cache import keep
from lit_pretrain.errors import DataError, RunError, require
from lit_pretrain.inputs import Options
from lit_pretrain.inputs.list_columns import GUARD
from lit_pretrain.inputs.lists import is_list
from lit_pretrain.inputs.objects import as_file, content_of
from lit_pretrain.inputs.reader import OFF
from lit_pretrain.layers import Network
from lit_pretrain.layers.batches import single_precision
from lit_pretrain.runs import folder, load, prediction
from lit_pretrain.settings import data_flags
from lit_pretrain.study import command
from lit_pretrain.study.analysis import saved_losses
from lit_pretrain.study.analysis.predictions import PREDICTIONS
from lit_pretrain.study.analysis.statistics import Interval
from lit_pretrain.study.design.flags import read_study
from lit_pretrain.study.execution.best import BEST
from lit_pretrain.study.suggestion import Request, suggestions
from lit_pretrain.study.suggestion.command import RANDOM_SHARE
from lit_pretrain.study.suggestion.next_round import reading_of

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
        verdict: The answer and what helped, in words, with the table of errors.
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

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each label, with the answer of a fold that held it out, and whether it is suspect."""
        path = self.folder / PREDICTIONS
        require(path.exists(), f"{self.folder} has no {path.name}. A new study writes one.")
        words = ["input"] + ["label", "prediction"] * (not self.best.regression)
        table = pd.read_csv(
            path, dtype=dict.fromkeys(words, str), keep_default_na=False, na_values=""
        )
        table[words] = table[words].replace(GUARD, "", regex=True)
        classes, kind = self.best.classes, self.best.input_format.label_type
        for name in words[1:]:
            table[name] = table[name].map(pd.Series(inputs.labels.typed(classes, kind), classes))
        return table

    def suggest(self, data: Any, count: int, **options: Any) -> pd.DataFrame:
        """What to label next, by this study's model. See `lit_pretrain.suggest`."""
        return suggest(data, count, study=self, **options)

    def predict(self, data: Any, unsure_below: float | None = None, **options: Any) -> pd.DataFrame:
        """The best model's answers, as `lit-pretrain predict` gives them, on a frame's own index.

        Args:
            data: In any form that `compare` takes.
            unsure_below: An answer whose probability is lower is `unsure`. By default 0.8.
            options: `predict`'s flags: `id`, `decimal`, `sheet` and so on.
        """
        content = content_of(data, as_table=self.best.input_format.values == "table")
        if isinstance(options.get("exclude"), str):
            options["exclude"] = [options["exclude"]]
        with single_precision():
            table = prediction.answers(self.best, content, Options(**options), unsure_below)
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame | pd.Series) else table

    def contrast(self, method: str, control: str, labels: int | None = None) -> Interval:
        """The control's test error less the method's, by default at the largest budget."""
        require(
            (self.folder / saved_losses.LOSSES).exists(),
            "A transfer study's report has its contrasts.",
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
        finished = table[table.failure.isna()].rename_axis("row").reset_index()
        ours, theirs = (finished[names[finished.row].to_numpy() == n] for n in (method, control))
        pairs = ours.merge(theirs, on="fold")  # A method may have failed, or have been dropped.
        require(len(pairs), f"{method} and {control} finished in no fold together.")
        return saved_losses.gain(self.folder, list(pairs.row_x), list(pairs.row_y))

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
        y: The labels, or the name of the column that holds them. −1, NaN, None or empty text
            means unlabelled.
        unlabeled: More examples, in any of those forms.
        source: Examples from a related domain.
        test: Labelled examples to test on: a form that holds its labels, or (inputs, labels).
        config: A file or a shipped config, in place of the study that the data suggests.
        options: Any other flag, such as `out="runs/mine"`, `folds=3` or `group="patient"`.
            `group` and `time` may also hold a value for each example. `label_lists` takes the
            tables that `suggest` gave, once they are filled in, as paths or DataFrames.
    """
    if isinstance(y, str | Path):
        y, options["label"] = None, y
    if lists := _lists_in(options):
        options["label_lists"] = lists
    label = "label" if options.get("label") is None else str(options["label"])
    beside = {label: y}
    for name in ("group", "time"):
        if options.get(name) is False:
            options[name] = OFF
        elif pd.api.types.is_list_like(options.get(name)):
            beside[name], options[name] = options[name], name
    if isinstance(data, pd.DataFrame):
        require(
            "group" not in beside or all(map(_has_groups, (unlabeled, test))),
            "The other frames need their groups too. Put them in a column of each, and name it.",
        )
        if "time" in beside and "time" not in data:  # It orders the rows, and is no input.
            ignored = options.get("ignore") or []
            options["ignore"] = [
                *(ignored.split(",") if isinstance(ignored, str) else ignored),
                "time",
            ]
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        options.setdefault("task", "classes")
    test, test_labels = test if isinstance(test, tuple) else (test, None)
    given = {"data": data, "unlabeled": unlabeled, "source": source, "test": test}
    besides = {"data": beside, "test": {label: test_labels}}
    paths = {
        name: _as_path(name, content_of(value, besides.get(name), label))
        for name, value in given.items()
        if value is not None
    }
    flags = [f"--config={configs.find(str(config))}"] if config else []
    flags += [f"--{name}={path}" for name, path in paths.items()]
    flags += [_as_flag(name, value) for name, value in options.items()]
    try:
        with single_precision():
            return Study(command.compare(*read_study(flags)))
    except DataError as error:
        message = str(error)
        for name, path in paths.items():  # The user has never seen the cache's copy.
            message = (
                message
                if isinstance(given[name], str | Path)
                else message.replace(str(path), f"`{name}`")
            )
        raise DataError(message) from None


def suggest(
    data: Any,
    count: int,
    y: Any = None,
    *,
    study: Study | str | Path | None = None,
    random: float = RANDOM_SHARE,
    seed: int = 0,
    backbone: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """`lit-pretrain suggest`, from Python: a row for each example to label.

    Its index is a frame's own, or else the examples' places. Fill in its column `label`, and give
    it to `compare` in `label_lists`.

    Args:
        data: The examples to choose from, in any form that `compare` takes.
        count: How many.
        y: Any labels that they have, as for `compare`.
        study: One whose model is to be improved.
        random: The share that is drawn at random, on which the next study estimates its error.
        seed: Another gives other examples.
        backbone: Without a study, the model in timm that compares images, or `"none"`.
        options: `compare`'s flags for reading data, such as `ignore` and `label_lists`.
    """
    if isinstance(y, str | Path):
        y, options["label"] = None, y
    study = study if study is None or isinstance(study, Study) else Study(study)
    lists = _lists_in(options)
    reading = reading_of([_as_flag(name, value) for name, value in options.items()])[0]
    label = str(options.get("label") or "label")
    as_table = study is not None and study.best.input_format.values == "table"
    content = content_of(data, {label: y}, label, as_table)
    request = Request(
        content, count, study.folder if study else None, random, seed, backbone, lists, reading
    )
    with single_precision():
        found = suggestions(request)
    for note in found.notes:
        print(note, file=sys.stderr)
    index = data.index[found.rows] if isinstance(data, pd.DataFrame) else found.rows
    return found.table.assign(label=None).set_axis(index)


def _lists_in(options: dict[str, Any]) -> list[Path]:
    """Takes them out of the options, as files."""
    given = options.pop("label_lists", None)
    given = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if is_list(str(options.get("label"))):
        given.insert(0, options.pop("label"))
    frames = (own.reset_index(drop=True) if isinstance(own, pd.DataFrame) else own for own in given)
    return [_as_path("labels", content_of(own)) for own in frames]


def _has_groups(other: Any) -> bool:
    other = other[0] if isinstance(other, tuple) else other
    return not isinstance(other, pd.DataFrame) or "group" in other


def _as_path(name: str, content: Any) -> Path:
    """A study's workers, and its later starts, read the data from a file."""
    if isinstance(content, Path):
        return content
    stored, suffix = as_file(content)
    return keep(stored, name + suffix)


def _as_flag(name: str, value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if name in data_flags.LISTS and value is not None and not isinstance(value, str):
        items = value if pd.api.types.is_list_like(value) else [value]
        return f"--data.{name}={json.dumps([str(item) for item in items])}"
    if name in ("header", "no_header"):
        name, value = "data.header", bool(value) == (name == "header")
    elif name == "roles":
        name, value = "data.roles", {str(column): role for column, role in value.items()}
    elif name in data_flags.LISTS and value is None:
        name = f"data.{name}"
    is_text = isinstance(value, str | Path)
    return f"--{name}={value if is_text else json.dumps(value, default=_plain)}"


def _plain(value: Any) -> Any:
    """NumPy's numbers, and any other collection, for JSON."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if pd.api.types.is_list_like(value) else str(value)
