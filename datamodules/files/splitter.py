"""One fold's parts of a user's data, with nothing shared between training and what is held out."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from lit_pretrain.datamodules.base import Dataset
from lit_pretrain.datamodules.examples import Examples, mask
from lit_pretrain.datamodules.files import folds as dealing
from lit_pretrain.datamodules.files.survey import Survey
from lit_pretrain.errors import DataError, require
from lit_pretrain.wording import counted

# A quantity's error is measured against its variance, which takes a few examples to estimate.
FEWEST_FOR_A_VARIANCE = 3
# The share of the labels that may be beyond any test, as the only ones of their class.
MOST_UNTESTABLE = 1 / 3
# A pool is ample with so many examples for each label, if most share nothing with a labelled one.
AMPLE, MOSTLY = 10, 0.9


@dataclass(frozen=True)
class Splitter:
    survey: Survey
    dataset: Dataset
    folds: int
    fold: int
    seed: int
    cross_validates: bool
    inner_validation: bool
    leaves_gaps: bool

    def parts(self) -> Dataset:
        dataset = self.dataset
        pool, val, test, held = dataset.pool, dataset.val, dataset.test, dataset.pool[:0]
        if not pool:
            return dataset
        if self.cross_validates:
            require(self.folds >= 2, "Cross-validation takes 2 folds or more. Or give --test.")
            require(self.fold <= self.folds, f"There is no fold {self.fold} of {self.folds}.")
            test = held = self._held_share()
        pool, val = self._apart(pool, test), self._apart(val, test)
        if self.inner_validation:
            val = val if dataset.val else self._a_fifth(pool)
        elif self.cross_validates:
            pool, val = pool + val, val[:0]
        elif not dataset.val:
            val = held = self._apart(self._held_share(), test)
        pool = self._beyond_reach(self._apart(pool, val), held)
        self._check_training(pool)
        unlabelled = self._unlabelled(pool, test + val)
        source = dataset.source and self._apart(dataset.source, test + val)
        return replace(dataset, pool=pool, val=val, test=test, unlabelled=unlabelled, source=source)

    def _unlabelled(self, pool: Examples, held: Examples) -> Examples:
        """An ample pool does without the labelled inputs, and so depends on no label or fold."""
        whole = self.dataset.unlabelled
        assert whole is not None
        untied = self._apart(whole, self.survey.labelled)
        if len(untied) >= max(AMPLE * len(self.dataset.pool), MOSTLY * len(whole)):
            return untied
        return pool.without_labels() + self._apart(whole, held)

    def _held_share(self) -> Examples:
        dealt = self.test_folds()
        if (dealt < 0).mean() > MOST_UNTESTABLE:
            self._refuse_smallest_class(self.dataset.pool[mask(dealt >= 0)])
        is_cycled = not self.cross_validates and self.fold < self.folds  # Groups may be few.
        turn = self.fold % (int(dealt.max()) + 1) if is_cycled else self.fold
        held = self.dataset.pool[mask(dealt == turn)]
        if self.fold < self.folds and not held:
            self._refuse(self.dataset.pool, "The data", self.folds)
        return held

    def _a_fifth(self, pool: Examples) -> Examples:
        if not pool:
            return pool
        spare = int(self.survey.ties.timeline is not None)
        chosen = dealing.validates(*self._units_and_classes(pool), self.seed, self.fold, spare)
        if chosen.sum() < (fewest := FEWEST_FOR_A_VARIANCE if self.dataset.regression else 1):
            # Validation gets the smallest share: a fifth of what the test leaves.
            self._refuse(self.dataset.pool, "The data", 2 * dealing.VALIDATION_EVERY * fewest)
        return pool[mask(chosen)]

    def test_folds(self) -> np.ndarray:
        """The fold that holds out each example of the pool, or −1 if none does."""
        pool, ties = self.dataset.pool, self.survey.ties
        shares = self.folds if self.folds > 1 else dealing.VALIDATION_EVERY
        if ties.timeline is None:
            return dealing.test_folds(*self._units_and_classes(pool), shares, self.seed)
        stretches = dealing.time_blocks(ties.timeline.shares, shares)[0][ties.places_of(pool)]
        return np.where(dealing.are_sole(*self._units_and_classes(pool)), -1, stretches)

    def _units_and_classes(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        classes = torch.zeros_like(examples.rows) if self.dataset.regression else examples.labels
        return self.survey.ties.units_of(examples, self.folds), classes.numpy()

    def _apart(self, examples: Examples, held: Examples) -> Examples:
        """Without the held examples, their copies and the other members of their groups."""
        return examples[~mask(self.survey.ties.tied_to(held))[examples.rows]]

    def _beyond_reach(self, pool: Examples, held: Examples) -> Examples:
        """Without a held stretch's neighbours in time, unless they are most of their class."""
        if not (held and self.leaves_gaps):
            return pool
        is_near = self.survey.ties.are_near(pool, held)
        classes = self._units_and_classes(pool)[1]
        is_needed = np.bincount(classes, is_near) > np.bincount(classes) / 2
        return pool[mask(~is_near | is_needed[classes])]

    def _check_training(self, pool: Examples) -> None:
        if self.dataset.regression and len(pool) < FEWEST_FOR_A_VARIANCE:
            self._refuse(self.dataset.pool, "The data", self.folds * FEWEST_FOR_A_VARIANCE)
        if not self.dataset.regression and len(pool.labels.unique()) < len(self.dataset.classes):
            self._refuse_smallest_class(pool)

    def _refuse_smallest_class(self, part: Examples) -> None:
        if self.dataset.regression:
            self._refuse(self.dataset.pool, "The data", self.folds)
        label = int(part.labels.bincount(minlength=len(self.dataset.classes)).argmin())
        members = self.dataset.pool[self.dataset.pool.labels == label]
        self._refuse(members, f"Class {self.dataset.classes[label]}", 2)

    def _refuse(self, members: Examples, subject: str, fewest: int) -> None:
        ties, target = self.survey.ties, self.survey.target
        units = len(np.unique(ties.units_of(members, self.folds)))
        found = counted(len(members), "labelled example")
        need = (
            f"Training and every test need some of their own, which takes {fewest} or "
            "more that share nothing with the rest."
        )
        if ties.timeline:
            found += f", in {counted(units, 'block')} of time by {ties.timeline.source}"
            need = "Each fold tests one stretch of time, and needs others to train and validate on."
        elif units < len(members):
            kinds = f"groups by {' and '.join(ties.grouped_by)}" if ties.grouped_by else "groups"
            found += f", in {units:,} {kinds} or sets of copies"
        fewer_folds = " use fewer --folds," if self.cross_validates and self.folds > 3 else ""
        ways = [f"Label more,{fewer_folds} or leave it out."]
        if len(ties.grouped_by) > 1:
            ways = [
                f'To group by one column alone, add --group "{ties.grouped_by[-1]}" or the like.'
            ]
        if ties.ways_out:
            ways.append(f"If the examples are independent, add {' or '.join(ties.ways_out)}.")
        if not target.regression and target.label_type in ("integer", "float"):
            ways.append("If the labels are a quantity, add --task regression.")
        raise DataError(f"{subject} is too small to split: it has {found}. {need} {' '.join(ways)}")
