"""`predict`: a finished model's answers for new files."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.inputs import Options, Reader, open_reader
from lit_pretrain.layers import Network
from lit_pretrain.layers.batches import as_floats, examples_at_once
from lit_pretrain.runs.files import replacing
from lit_pretrain.runs.spreadsheet import write_csv


def predict(network: Network, data: Path, to: Path, options: Options | None = None) -> int:
    """Write answers to a .csv file, or the top layer's features to a .npy. Returns their number."""
    suffix = to.suffix.lower()
    require(suffix in (".csv", ".npy"), f"{to} must end in .csv for answers, or .npy for features.")
    require(
        network.classes or suffix == ".npy",
        "This run only pretrained, so it gives features and no answers. Use --to FILE.npy.",
    )
    require(to.resolve() != data.resolve(), f"{to} is the data itself. Choose another --to.")
    if suffix == ".npy":
        return _write_features(network, _reader(network, data, options), to)
    table = answers(network, data, options)
    write_csv(table, to)
    return len(table)


@torch.no_grad()
def answers(network: Network, data: Path, options: Options | None = None) -> pd.DataFrame:
    reader = _reader(network, data, options)
    table = pd.DataFrame({"input": reader.names(network.input_format)})
    outputs = torch.cat([network(inputs) for inputs in _inputs(network, reader)])
    if network.regression:
        return table.assign(prediction=outputs[:, 0].numpy())
    probabilities = outputs.softmax(1).numpy()
    table["prediction"] = np.array(network.classes)[outputs.argmax(1).numpy()]
    table["probability"] = probabilities.max(1)
    by_class = pd.DataFrame(probabilities, columns=network.classes).add_prefix("probability_")
    return pd.concat([table, by_class], axis=1)


def read_inputs(network: Network, data: Path, options: Options | None = None) -> Iterator[Tensor]:
    """Batches of new files, prepared as the network's training data was, without empty rows."""
    for batch in _inputs(network, _reader(network, data, options)):
        if len(filled := batch[~batch.isnan().flatten(1).all(1)]):
            yield filled


@torch.no_grad()
def _write_features(network: Network, reader: Reader, to: Path) -> int:
    shape = len(reader.names(network.input_format)), int(np.prod(network.feature_shape))
    with replacing(to) as partial, partial.open("wb") as file:
        header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for inputs in _inputs(network, reader):
            file.write(network.input_to(None, inputs).flatten(1).float().numpy().tobytes())
    return shape[0]


def _reader(network: Network, data: Path, options: Options | None) -> Reader:
    columns = [column.name for column in network.input_format.inputs]
    return open_reader(data, replace(options or Options(), columns=columns))


def _inputs(network: Network, reader: Reader) -> Iterator[Tensor]:
    wanted, with_gaps, empty = network.input_format, 0, 0
    is_category = torch.tensor([column.role == "category" for column in wanted.inputs])
    for batch in reader.read(wanted):
        if wanted.values == "table":
            unknown = batch.isnan() | (is_category & (batch < 0))
            with_gaps, empty = (
                with_gaps + int(unknown.any(1).sum()),
                empty + int(unknown.all(1).sum()),
            )
        yield from map(as_floats, batch.split(examples_at_once(batch[0].numel())))
    if with_gaps:
        print(
            f"Rows with a missing value or an unknown category: {with_gaps:,}. "
            f"Rows with nothing else, whose answer is a blind guess: {empty:,}.",
            file=sys.stderr,
        )
