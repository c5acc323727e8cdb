"""Python's objects, as the tables and arrays that the readers take from files too."""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from PIL import Image
from pyarrow import parquet
from scipy import sparse
from torch.utils import data as torch_data

from lit_pretrain.errors import DataError, require
from lit_pretrain.inputs import limits
from lit_pretrain.inputs.archives import Named
from lit_pretrain.inputs.images import decoding

Content: TypeAlias = "Path | pa.Table | Named"

WHOLE_SAMPLERS = (torch_data.SequentialSampler, torch_data.RandomSampler)


def content_of(
    data: Any, beside: Mapping[str, Any] | None = None, label: str = "label", as_table: bool = False
) -> Content:
    """A path, a table or named arrays.

    Args:
        data: A path, a DataFrame, an array, a tensor, images, a `Dataset` or a `DataLoader`.
        beside: A value for each example, by the name of the column or key that it becomes.
        label: The name that a `Dataset`'s own labels get.
        as_table: Whether rows of plain numbers are a table too.
    """
    beside = {name: values for name, values in (beside or {}).items() if values is not None}
    data = _dataset_of(data) if isinstance(data, torch_data.DataLoader) else data
    if _is_a_plain_folder(data) and not beside:
        data = data.root
    if isinstance(data, str | Path):
        require(not beside, "A file holds its own labels and groups. Give their names.")
        return Path(data).expanduser().absolute()
    if isinstance(data, torch_data.Dataset):
        data, own = _collected(data)
        beside = beside if own is None else {label: own} | beside
    if not isinstance(data, pd.DataFrame):
        data = _as_frame_or_array(data, as_table)
    columns = {
        name: _column(values, "y" if name == label else name, data)
        for name, values in beside.items()
    }
    if isinstance(data, pd.DataFrame):
        return _table(data, columns)
    return {"x": data} | {name: _plain(values) for name, values in columns.items()}


def as_file(content: "pa.Table | Named") -> tuple[bytes, str]:
    """With its suffix."""
    buffer = io.BytesIO()
    if isinstance(content, dict):
        np.savez(buffer, **content)  # type: ignore[arg-type, unused-ignore]
        return buffer.getvalue(), ".npz"
    # Compression would take a sparse table past the limit on unpacking.
    parquet.write_table(content, buffer, compression="none", use_dictionary=False)
    return buffer.getvalue(), ".parquet"


def as_series(values: Any, name: str) -> pd.Series:
    """One value for each example, with its own type where a list has a single one."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(values)
    else:
        array = np.array(values, object) if isinstance(values, list | tuple) else _array(values)
        require(
            array.ndim and array.size == len(array),
            f"{name} needs one value for each example: not one-hot rows, several labels or masks.",
        )
        series = pd.Series(array.reshape(-1))
    if series.dtype == object:
        series = series.map(lambda v: v.item() if isinstance(v, torch.Tensor | np.ndarray) else v)
        series = series.infer_objects()
    return series.convert_dtypes() if series.dtype == object else series


def _column(values: Any, name: str, data: Any) -> pd.Series:
    series = as_series(values, name)
    require(
        len(series) == len(data), f"There are {len(data):,} examples, and {name} needs as many."
    )
    if isinstance(data, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
        is_reordered = not data.index.equals(values.index) and data.index.isin(values.index).all()
        require(
            not is_reordered,
            f"{name} has the data's index in another order. Give {name}.loc[data.index] to match "
            f"them by index, or {name}.to_numpy() to match them by position.",
        )
    return series


def _plain(series: pd.Series) -> NDArray[Any]:
    """Numbers with NaN, or text that is empty, where there is no value."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = as_series(series.astype(object), "")
    if series.dtype.kind in "iufbM" and not series.hasnans:
        return np.array(series.tolist()) if series.dtype.kind in "iub" else np.asarray(series)
    if series.dtype.kind in "iuf":
        return np.asarray(series.to_numpy(float, na_value=np.nan))
    return np.array(["" if pd.isna(value) else str(value) for value in series])


def _table(frame: pd.DataFrame, beside: Mapping[str, pd.Series]) -> pa.Table:
    """With pandas' own record of the categories and the index, as a Parquet file has it."""
    limits.check_table(Path("The DataFrame"), *frame.shape)
    columns = [(str(name), _arrow(values)) for name, values in frame.items()]
    for name, values in beside.items():
        same = [array for own, array in columns if own == name]
        require(
            all(array.equals(_arrow(values)) for array in same),
            f"The data has a column named {name}, and other values were given for it. Drop one.",
        )
        columns += [] if same else [(name, _arrow(values))]
    taken, index = {name for name, _ in columns}, []
    for level, own in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        name = f"__index_level_{level}__" if own is None else str(own)
        if name not in taken and (own is not None or values.dtype.kind not in "iu"):
            columns.append((name, _arrow(values.to_series())))
            index.append(name)
    table = pa.table([array for _, array in columns], [name for name, _ in columns])
    described = [
        {"name": name, "field_name": name, "pandas_type": "categorical"}
        for name, array in columns
        if pa.types.is_dictionary(array.type)
    ]
    record = pd.Series({"index_columns": index, "columns": described}).to_json()
    return table.replace_schema_metadata({"pandas": record})


def _arrow(values: pd.Series) -> pa.Array:
    """What has no plain type of Arrow's, such as an interval or a mix of types, becomes text."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    if is_category:
        values = values.astype(object)
    elif isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    try:
        array = pa.array(values, from_pandas=True)
        if isinstance(array.type, pa.BaseExtensionType) or pa.types.is_nested(array.type):
            raise TypeError
    except (pa.ArrowException, TypeError, OverflowError):
        array = pa.array(values.astype(object).map(str, na_action="ignore"), from_pandas=True)
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return array.dictionary_encode() if is_category and array.null_count < len(array) else array


def _as_frame_or_array(data: Any, as_table: bool) -> "pd.DataFrame | NDArray[Any]":
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, pd.Series | pd.DataFrame):
        return pd.DataFrame(data)
    require(not isinstance(data, Mapping), "The data is a mapping. Give a DataFrame or an array.")
    is_listed = isinstance(data, list | tuple) or getattr(data, "dtype", None) == np.dtype(object)
    if (
        is_listed
        and len(data)
        and isinstance(next(iter(data)), Image.Image | torch.Tensor | np.ndarray)
    ):
        is_listed = not isinstance(data, np.ndarray) or data.ndim == 1
        data = _stacked(list(data)) if is_listed else data
    array = _array(data)
    if array.dtype.kind in "OUS" and array.ndim and not as_table:
        try:
            return array.astype(float)
        except (TypeError, ValueError):
            as_table = True
    if array.dtype.names or (as_table and array.ndim == 2):
        return pd.DataFrame(data if isinstance(data, list) else array).infer_objects()
    if not array.ndim or array.dtype.kind not in "buif":
        raise DataError(
            f"The data is a {type(data).__name__} that holds neither numbers nor a table. Give a "
            "path, an array, a DataFrame or a torch Dataset."
        )
    return array


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, Image.Image):
        return decoding.from_pillow(values).values.squeeze()
    if sparse.issparse(values):
        if (size := 4 * np.prod(values.shape, dtype=float)) > limits.MOST_BYTES_MADE_DENSE:
            raise DataError(
                f"The sparse matrix would take {size / 1e9:.1f} GB with its zeros, and may take "
                f"{limits.MOST_BYTES_MADE_DENSE / 1e9:.0f}. Keep fewer rows or columns."
            )
        return np.asarray(values.astype(np.float32).toarray())
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().to_dense()
        return np.asarray((values.float() if values.dtype == torch.bfloat16 else values).numpy())
    try:
        return np.asarray(values)
    except ValueError:
        raise DataError("The examples differ in shape. Give them all one size.") from None


def _stacked(inputs: Sequence[Any]) -> NDArray[Any]:
    return _array([_array(example) for example in inputs])


def _dataset_of(loader: "torch_data.DataLoader[Any]") -> Any:
    is_stream = isinstance(loader.dataset, torch_data.IterableDataset)
    require(
        (is_stream or isinstance(loader.sampler, WHOLE_SAMPLERS))
        and loader.collate_fn is torch_data.default_collate,
        "The DataLoader has a sampler or a collate_fn of its own. Give a Dataset of its examples.",
    )
    return loader.dataset


def _is_a_plain_folder(data: Any) -> bool:
    """torchvision's `ImageFolder`, if it gives its files as they are, and all of them."""
    return (
        type(data).__name__ == "ImageFolder"
        and data.transform is data.target_transform is None
        and data.loader.__name__ == "default_loader"
        and data.samples == type(data)(data.root, allow_empty=True).samples
    )


def _collected(dataset: Any) -> tuple[NDArray[Any], pd.Series | None]:
    """Its inputs, and its labels if it has one for each."""
    rows = list(_items(dataset))
    require(rows, "The Dataset is empty.")
    labels = [label for _, label in rows]
    has_labels = any(label is not None for label in labels)
    return _stacked([x for x, _ in rows]), as_series(labels, "y") if has_labels else None


def _items(dataset: Any, rows: Sequence[int] | None = None) -> Iterator[tuple[Any, Any]]:
    """Each input with its label, which is the class's name if the Dataset has `classes`."""
    if isinstance(dataset, torch_data.Subset):
        indices = dataset.indices if rows is None else [dataset.indices[row] for row in rows]
        yield from _items(dataset.dataset, list(map(int, indices)))
    elif isinstance(dataset, torch_data.ConcatDataset):
        starts = [0, *dataset.cumulative_sizes]
        for row in range(len(dataset)) if rows is None else rows:
            part = int(np.searchsorted(starts, row, "right")) - 1
            yield from _items(dataset.datasets[part], [row - starts[part]])
    elif isinstance(dataset, torch_data.IterableDataset):
        yield from (_example(dataset, item) for item in dataset)
    else:
        rows = range(len(dataset)) if rows is None else rows
        yield from (_example(dataset, dataset[row]) for row in rows)


def _example(dataset: Any, item: Any) -> tuple[Any, Any]:
    require(not isinstance(item, Mapping), "A Dataset must yield inputs, or (input, label).")
    inputs, *rest = item if isinstance(item, tuple | list) else (item,)
    target = _array(rest[0]) if rest and rest[0] is not None else np.empty(0)
    if target.size != 1:  # A mask or a box, which only unlabelled data can do without.
        return inputs, None
    label: Any = target.item()
    names: Sequence[str] = getattr(dataset, "classes", ())
    is_named = getattr(dataset, "target_transform", None) is None
    return inputs, names[int(label)] if is_named and label in range(len(names)) else label
