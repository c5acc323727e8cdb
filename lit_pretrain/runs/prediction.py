"""`predict`: a finished model's answers for new data."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain import metrics
from lit_pretrain.errors import require
from lit_pretrain.inputs import Options, Reader, labels, open_reader
from lit_pretrain.inputs.objects import Content
from lit_pretrain.layers import Cautious, Network
from lit_pretrain.layers.batches import as_floats, examples_at_once
from lit_pretrain.runs.files import replacing
from lit_pretrain.runs.spreadsheet import write_csv
from lit_pretrain.wording import counted

# Of input like training's, about 2% is unfamiliar.
MUCH = 0.2


def predict(
    network: Network,
    data: Path,
    to: Path,
    options: Options | None = None,
    unsure_below: float | None = None,
) -> int:
    """Write answers to a .csv file, or the top layer's features to a .npy. Returns their number."""
    suffix = to.suffix.lower()
    require(suffix in (".csv", ".npy"), f"{to} must end in .csv for answers, or .npy for features.")
    require(
        network.classes or suffix == ".npy",
        "This run only pretrained, so it gives features and no answers. Use --to FILE.npy.",
    )
    if suffix == ".npy":
        return _write_features(network, reader_for(network, data, options), to)
    table = answers(network, data, options, unsure_below)
    if not network.regression:  # A class of 0.123456789 keeps all its digits.
        table["prediction"] = table["prediction"].astype(str)
    write_csv(table, to)
    return len(table)


@torch.no_grad()
def answers(
    network: Network,
    data: Content,
    options: Options | None = None,
    unsure_below: float | None = None,
) -> pd.DataFrame:
    """A row for each example, in their order. A study's best model adds its cautions."""
    reader = reader_for(network, data, options)
    table = pd.DataFrame({"input": reader.names(network.input_format)})
    if network.familiarity is None and unsure_below is None:
        scores, cautions = torch.cat(list(map(network.scores, _inputs(network, reader)))), {}
    else:
        model = Cautious(network, unsure_below)
        batches = map(model.with_scores, _inputs(network, reader))
        scores, *others = map(torch.cat, zip(*batches, strict=True))
        cautions = {name: own.numpy() for name, own in zip(model.names[1:], others, strict=True)}
        _tell_of(reader, cautions["unsure"], cautions["unfamiliar"])
    guesses = metrics.guesses(scores, network.regression).numpy()
    if network.regression:
        return table.assign(prediction=guesses, **cautions)
    probabilities = network.logits_from(scores).softmax(1).numpy()
    table["prediction"] = labels.typed(network.classes, network.input_format.label_type)[guesses]
    table["probability"] = probabilities[np.arange(len(guesses)), guesses]
    by_class = pd.DataFrame(probabilities, columns=network.classes).add_prefix("probability_")
    # Last, so that a program which reads columns by their place finds them where they were.
    return pd.concat([table, by_class], axis=1).assign(**cautions)


def _tell_of(
    reader: Reader, are_unsure: NDArray[np.bool_], are_unfamiliar: NDArray[np.bool_]
) -> None:
    if are_unsure.any() or are_unfamiliar.any():
        counts = f"{are_unsure.sum():,} as unsure, and {are_unfamiliar.sum():,} as unfamiliar"
        print(f"Marked for a person to check: {counts}.", file=sys.stderr)
    if are_unfamiliar.mean() > MUCH:
        print(
            f"Beware: {are_unfamiliar.sum():,} of {counted(len(are_unfamiliar), 'example')} in "
            f"{reader.path.name} are unlike the training data, and are marked unfamiliar. The "
            "model's stated error and its probabilities don't hold for them.",
            file=sys.stderr,
        )


def read_inputs(network: Network, data: Path, options: Options | None = None) -> Iterator[Tensor]:
    """Batches of new files, prepared as the network's training data was, without empty rows."""
    for batch in _inputs(network, reader_for(network, data, options)):
        if len(filled := batch[~batch.isnan().flatten(1).all(1)]):
            yield filled


def reader_for(network: Network, data: Content, options: Options | None = None) -> Reader:
    wanted = network.input_format
    label = next((column.name for column in wanted.columns if column.role == "label"), None)
    columns = [column.name for column in (wanted.inputs if wanted.header else wanted.columns)]
    known = replace(options or Options(), label=label, columns=columns, header=wanted.header)
    return open_reader(data, replace(known, purpose="answers"))


@torch.no_grad()
def _write_features(network: Network, reader: Reader, to: Path) -> int:
    shape = len(reader.names(network.input_format)), int(np.prod(network.feature_shape))
    with replacing(to) as partial, partial.open("wb") as file:
        header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for inputs in _inputs(network, reader):
            file.write(network.input_to(None, inputs).flatten(1).float().numpy().tobytes())
    return shape[0]


def _inputs(network: Network, reader: Reader) -> Iterator[Tensor]:
    """Batches of floats. At their end, the reader's notes are printed."""
    wanted, with_gaps, empty = network.input_format, 0, 0
    is_category = torch.tensor([column.role == "category" for column in wanted.inputs])
    for batch in reader.read(wanted):
        if wanted.values == "table":
            unknown = batch.isnan() | (is_category & (batch < 0))
            with_gaps += int(unknown.any(1).sum())
            empty += int(unknown.all(1).sum())
        yield from map(as_floats, batch.split(examples_at_once(batch[0].numel())))
    if with_gaps:
        reader.note(
            f"Rows with a missing value or an unknown category: {with_gaps:,}. "
            f"Rows with nothing else, whose answer is a blind guess: {empty:,}."
        )
    for note in reader.notes:
        print(note, file=sys.stderr)
