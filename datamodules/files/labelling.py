"""Which examples have which label, by the paths themselves and by any lists beside them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Images, Reader, Table, labels
from lit_pretrain.inputs.lists import LabelList, Listing
from lit_pretrain.wording import counted


class Labelling:
    """Of some paths, one after another. The first is the main one, and any source is the last.

    Attributes:
        index: A row for each example.
        rows: Those of the labelled ones.
        source: The main path if it holds labels, or else the first list.
    """

    def __init__(self, readers: Sequence[Reader], lists: Sequence[LabelList]) -> None:
        main, options = readers[0], readers[0].options
        own = pd.concat([_index_of(one, bool(lists)) for one in readers], ignore_index=True)
        if isinstance(main, Images):
            own = _without_a_lone_class(own, lists)
            _check_label_flag(main, lists)
        listed = [reader for reader in readers if reader.options.purpose != "source"]
        self.listing = Listing(lists, listed, own)
        self.index = index = self.listing.index
        index["label"], note = labels.settle(
            index["label"], index["value"], options.missing_labels, options.task
        )
        main.note(note)
        self.notes, has_label = self.listing.notes, index["label"] != ""
        if not lists and isinstance(main, Images) and main.tables:
            main.note(f"If {min(main.tables)} lists the images' labels, give it as --label.")
        if isinstance(main, Images) and options.folders == "splits" and lists:
            self.notes += _unlisted(main, ~has_label[: len(main)])
        for reader in (reader for reader in readers if reader.options.purpose == "test"):
            if not has_label[index["part"] == "test"].any():
                raise DataError(f"{reader.path} has no labels, so nothing can be tested on it.")
        if options.folders == "splits" or options.label_pattern:
            # A competition's test/ has no labels, and is no more than unlabelled images.
            is_blank = ~has_label.groupby(index["part"]).transform("any")
            index.loc[is_blank & (index["purpose"] == "data"), "part"] = ""
        self.rows = np.flatnonzero(has_label)
        self.source = (
            main if not lists or (own["label"] != "").any() else self.listing.entries[0].table
        )


def _index_of(reader: Reader, has_lists: bool) -> pd.DataFrame:
    purpose = reader.options.purpose
    is_listed = has_lists and isinstance(reader, Table) and not reader.sheet.find(reader.label)
    index = (
        reader.index() if purpose in ("data", "test") and not is_listed else reader.plain_index()
    )
    if purpose == "test" and index["part"].nunique() > 1:
        raise DataError(
            f"{reader.path} has splits of its own. Give it as --data, or give --test only its "
            "test examples."
        )
    index = index.assign(part=purpose) if purpose in ("test", "source") else index
    return index.assign(purpose=purpose)


def _without_a_lone_class(index: pd.DataFrame, lists: Sequence[LabelList]) -> pd.DataFrame:
    """A folder that holds all the images, such as images/, is no class unless a list says so."""
    is_main = index["purpose"] == "data"
    first, *others = index["label"][is_main].unique()
    is_lone = not others and not any(own.has_label(first) for own in lists)
    return index.assign(label=index["label"].mask(is_main, "")) if is_lone else index


def _check_label_flag(main: Images, lists: Sequence[LabelList]) -> None:
    if main.options.label and not lists:
        raise DataError(
            f"--label {main.options.label} names a column, but {main.path} holds images. Give "
            "their list of labels as --label FILE.csv too, or use --label-pattern."
        )


def _unlisted(main: Images, are_unlabelled: pd.Series) -> list[str]:
    """A note, if their folders could have been meant as classes."""
    folders = pd.Series(main.keys()).str.rpartition("/")[0]
    count = int((are_unlabelled & (folders != "")).sum())
    note = (
        f"Beside a list of your own, folders name no classes, so {counted(count, 'image')} in "
        "subfolders are unlabelled. --folders classes uses both."
    )
    return [note] if count and folders.nunique() > 1 else []
