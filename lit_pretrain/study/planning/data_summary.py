"""What a user should know of how their files were read, for the plan and the report alike."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from lit_pretrain import pictures
from lit_pretrain.datamodules import Files
from lit_pretrain.datamodules.examples import Examples, interleave
from lit_pretrain.layers.input_format import Column
from lit_pretrain.layers.part import format_shape
from lit_pretrain.study.planning.giveaways import giveaways
from lit_pretrain.wording import MOST_LISTED, counted, listed

MOST_COLUMNS_LISTED, SHOWN = 40, 16
# A class of so few labels, whose name is so like a larger one's, may be a slip of the hand.
RARE, ALIKE = 2, 0.85
ROLES = {
    "label": "The label", "group": "The group", "number": "Numbers", "category": "Categories",
    "date": "Dates",
    "ID": "Left out, as IDs", "text": "Left out, as free text", "constant": "Left out, as constant",
    "time": "Left out, as dates", "ignored": "Left out, as asked",
}  # fmt: skip


class DataSummary:
    def __init__(self, data: Files) -> None:
        self.data, self.survey, self.dataset = data, data.survey, data.dataset

    @cached_property
    def facts(self) -> dict[str, str]:
        facts = {"Examples": self._examples(), "Target": self._target()}
        wanted = self.survey.format
        if signal := wanted.signal:
            names = [column.name for column in wanted.inputs]
            source = f"All from {names[0]} to {names[-1]} are" if names else "Each example is"
            facts["Signal"] = (
                f"{source} taken for a signal, with {counted(signal.channels, 'channel')} of "
                f"{signal.steps:,} steps. --signal no turns that off."
            )
        elif len(shape := wanted.shape) == 3:
            kind = {1: "grey", 3: "in colour"}.get(shape[0], f"with {shape[0]} channels")
            facts["Working size"] = (
                f"{shape[2]} wide and {shape[1]} high, {kind}. Change it with --image-size."
            )
        if wanted.span:
            facts["Values"] = self._values()
        by_role: dict[str, list[str]] = defaultdict(list)
        for column in wanted.columns:
            if not (signal and column.role == "number"):
                by_role[column.role].append(_named(column))
        return facts | {
            title: listed(by_role[role], MOST_COLUMNS_LISTED)
            for role, title in ROLES.items()
            if role in by_role
        }

    @property
    def alerts(self) -> list[str]:
        """The warnings, for a terminal."""
        return [f"Beware: {warning}" for warning in self.warnings]

    @property
    def asides(self) -> list[str]:
        """The notes, likewise."""
        return [f"Note: {note}" for note in self.notes]

    @cached_property
    def notes(self) -> list[str]:
        """How the reading and the splits bear on the result."""
        return [*self.data.notes, *self._ties()]

    @cached_property
    def warnings(self) -> list[str]:
        """What could make a good result false."""
        found, ties = [], self.survey.ties
        if names := giveaways(self.data):
            subject = f"The column {names[0]}" if len(names) == 1 else f"Each of {listed(names)}"
            found.append(
                f"{subject} alone predicts the label. If it wouldn't be known when a prediction "
                "is needed, the result is too good: leave it out with --ignore."
            )
        if not ties.grouped_by and not self.dataset.regression:
            by_class = pd.Series(ties.are_tight).groupby(self.survey.labelled.labels.numpy())
            shares = by_class.mean()[by_class.size() > 1]
            if tight := [self.dataset.classes[label] for label in shares.index[shares > 0.5]]:
                found.append(
                    f"Within {listed(tight)}, all examples are nearly alike. If they show one and "
                    "the same thing, the result is too good."
                )
        return [*found, *self._misspelt()]

    @cached_property
    def picture(self) -> bytes | None:
        """Some labelled images at the working size, or signals."""
        wanted = self.survey.format
        if (tiles := pictures.of_examples(self._pictured.inputs(), wanted)) is None:
            return None
        return pictures.png(pictures.grid(tiles, columns=4 if wanted.signal else SHOWN // 2))

    @property
    def pictured_labels(self) -> list[str]:
        data, labels = self.dataset, self._pictured.labels.tolist()
        return [f"{own:.4g}" if data.regression else data.classes[own] for own in labels]

    @cached_property
    def _pictured(self) -> Examples:
        """The classes take turns."""
        pool = self.dataset.pool
        order = torch.arange(len(pool))
        return pool[(order if self.dataset.regression else interleave(pool.labels, order))[:SHOWN]]

    def _misspelt(self) -> Iterator[str]:
        """Names that differ only in their digits are numbered, and no slip."""
        labelled, classes = self.survey.labelled, self.dataset.classes
        counts = [] if self.dataset.regression else labelled.labels.bincount().tolist()
        words = {name: re.sub(r"\d", "", name) for name in classes}
        usual = [name for name, count in zip(classes, counts, strict=False) if count > RARE]
        for label in (label for label, count in enumerate(counts) if 0 < count <= RARE):
            others = [name for name in usual if words[name] != words[classes[label]]]
            for close in difflib.get_close_matches(classes[label], others, 1, ALIKE):
                example = self.data.name_of(int(labelled.rows[labelled.labels == label][0]))
                yield (
                    f"The label {classes[label]}, of {example}, is a class of its own. If it is a "
                    f"slip for {close}, correct it."
                )

    def _values(self) -> str:
        wanted = self.survey.format
        assert wanted.span is not None
        white = wanted.array.white if wanted.array else 1
        kind = f"Pixels, with {white} for white," if wanted.are_pixels else "Plain numbers"
        stored = f", stored as {format_shape(wanted.array.shape or (1,))}" if wanted.array else ""
        return (
            f"{kind} from {white * wanted.span.low:.5g} to {white * wanted.span.high:.5g}{stored}."
        )

    def _examples(self) -> str:
        data = self.dataset
        parts = {
            "labelled": data.pool, "set aside for validation": data.val, "to test on": data.test,
            "unlabelled": data.unlabelled, "from the source domain": data.source,
        }  # fmt: skip
        return ", ".join(f"{len(part):,} {name}" for name, part in parts.items() if part) + "."

    def _target(self) -> str:
        classes, labels = self.dataset.classes, self.dataset.pool.labels
        if self.dataset.regression:
            return f"{classes[0]}, a quantity from {labels.min():.4g} to {labels.max():.4g}."
        counts = labels.bincount(minlength=len(classes))
        if len(classes) > MOST_LISTED:
            return (
                f"{len(classes):,} classes, of {counts.min():,} to {counts.max():,} examples each."
            )
        return (
            ", ".join(f"{name} ({n:,})" for name, n in zip(classes, counts.tolist(), strict=True))
            + "."
        )

    def _ties(self) -> list[str]:
        survey, ties, rows = self.survey, self.survey.ties, self.survey.labelled.rows.numpy()
        repeated = rows[ties.originals[rows] != np.arange(len(rows))].tolist()
        others = int((ties.originals >= 0).sum()) - len(rows)
        fold = self.data.variant(fold=0).parts
        dropped = len(rows) - len(fold.pool) - len(fold.val) - len(fold.test)
        tied = "copies or in the group of a held-out one"
        tied += ", or near one in time" if ties.timeline else ""
        untested = int(
            ((survey.index["part"].isin(["val", "test"])) & (survey.index["label"] == "")).sum()
        )
        counts = {
            "Labelled copies or near-copies, which stay with their originals": len(repeated),
            "Unlabelled copies of a labelled example, left out where it is tested": others,
            f"Labelled examples left out of the first fold, as {tied}": dropped,
            "Rows common enough to be equal by chance, and so no copies": ties.common_rows,
            "Examples without a group": ties.ungrouped,
            "Validation or test examples without a label, which are left out": untested,
        }
        notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
        for row in repeated[:1]:
            copy, original = survey.names[row], survey.names[rows[ties.originals[row]]]
            notes.append(f"For instance, example {copy} is a copy or near-copy of {original}.")
        notes += ["--copies none turns the search for copies off."] * bool(repeated or others)
        return [" ".join(notes)] if notes else []


def _named(column: Column) -> str:
    return f"{column.name} ({len(column.categories)})" if column.categories else column.name
