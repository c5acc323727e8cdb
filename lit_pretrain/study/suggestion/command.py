"""From a pool, and perhaps a study, to the table of what to label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from jsonargparse import Namespace
from torch import Tensor

from lit_pretrain.datamodules import Examples, Files
from lit_pretrain.errors import DataError, RunError, require
from lit_pretrain.inputs import Options, Reader, Table
from lit_pretrain.inputs import list_columns as columns
from lit_pretrain.inputs.images.tree import as_text
from lit_pretrain.inputs.objects import Content
from lit_pretrain.inputs.reader import Rows
from lit_pretrain.inputs.tables.sheets import key_of, text
from lit_pretrain.layers import Network
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.noise import derive_seed
from lit_pretrain.runs import folder, load
from lit_pretrain.settings.parser import stage_parser
from lit_pretrain.study.design.proposal import DETAIL
from lit_pretrain.study.execution.best import BEST
from lit_pretrain.study.suggestion import picking
from lit_pretrain.study.suggestion.pool import Pool, are_first, are_new
from lit_pretrain.study.suggestion.space import Space

MOST_SUGGESTED = 2000
RANDOM_SHARE = 0.25
# The picks are made among so many examples, since all their distances are held in memory.
MOST_COMPARED, COMPARED_FOR_EACH = 4000, 4
# So many labelled examples are enough to show what is covered.
MOST_KNOWN = 2000


@dataclass(frozen=True)
class Request:
    """What to suggest from, and how.

    Attributes:
        study: Its folder.
        random: The share that is drawn at random, on which a study then estimates its error.
        backbone: Without a study, the model in timm that compares images, or none.
        lists: Tables of labels, as `--label` takes them.
        reading: Settings of `Options`, in place of the study's.
    """

    data: Content
    count: int
    study: Path | None = None
    random: float = RANDOM_SHARE
    seed: int = 0
    backbone: str | None = None
    lists: Sequence[Path] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(
            1 <= self.count <= MOST_SUGGESTED,
            f"--count must be from 1 to {MOST_SUGGESTED:,}, not {self.count:,}.",
        )
        require(0 <= self.random <= 1, f"--random is a share, from 0 to 1, not {self.random}.")
        require(
            not (self.study and self.backbone),
            "--backbone is for a pool without a study. A study's own model compares the images.",
        )


@dataclass(frozen=True)
class Suggestions:
    """The table, and where each of its rows lies in the pool's reader."""

    table: pd.DataFrame
    rows: Rows
    reader: Reader
    format: InputFormat
    studied: Files | None
    notes: list[str]


def suggestions(request: Request) -> Suggestions:
    model, studied = _opened(request.study) if request.study else (None, None)
    options = studied.options if studied else Options(largest_side=DETAIL["quick"])
    pool = Pool(request.data, replace(options, **request.reading), request.lists, studied)
    wanted = model.input_format if model else pool.reader.propose(pool.labelled, np.sort(pool.open))
    space = Space(model) if model else Space.before_any_study(wanted, request.backbone, pool.notes)

    # Each round draws others at random, and from all of the pool.
    seed = derive_seed("suggest", request.seed, len(pool.open))
    random, at_random = np.random.default_rng(seed), round(request.random * request.count)
    drawn = random.permutation(pool.open)[: 2 * at_random + 10 * bool(at_random)]
    looked_at = max(space.most, COMPARED_FOR_EACH * request.count)
    rows = pd.unique(np.concatenate([drawn, pool.open[:looked_at]]))
    candidates, labelled = pool.read(wanted, rows)
    space.fit(candidates)
    known = [labelled, *([studied.survey.labelled] if studied else [])]
    for own in filter(None, known):
        candidates = candidates[are_new(candidates, own, wanted)] if candidates else candidates
    if not candidates:
        raise DataError(f"Every unlabelled example in {pool.reader.path} copies a labelled one.")

    weights, kind = torch.ones(len(candidates)), columns.TO_COVER
    if model and studied and not model.regression:
        weights = picking.worth(space.probabilities(candidates), _counts(model.classes, studied))
        kind = columns.IN_DOUBT
    most = max(MOST_COMPARED, COMPARED_FOR_EACH * request.count)
    candidates, weights = _thinned(candidates, weights, most, len(drawn), seed)
    is_first = are_first(candidates, wanted)
    candidates, weights = candidates[is_first], weights[is_first]

    # Copies may have used up the draw, and what follows it isn't at random.
    at_random = min(at_random, int((candidates.rows < len(drawn)).sum()))
    taken = [candidates[:at_random], *(own[:MOST_KNOWN] for own in known)]
    picks: list[int] = []
    if (others := candidates[at_random:]) and request.count > at_random:
        points, *covered = space.points(others, *taken)
        count = request.count - at_random
        picks = picking.covering(points, weights[at_random:], torch.cat(covered), count)
    places, kinds = _mingled(taken[0].rows.tolist(), others.rows[picks].tolist(), kind)
    if len(places) < request.count:
        pool.notes.append(f"Only {len(places):,} examples were found that are new, and no copies.")
    notes = [*pool.reader.notes, *pool.notes]
    table = _table(pool.reader, rows[places], kinds)
    return Suggestions(table, rows[places], pool.reader, wanted, studied, notes)


def _opened(study: Path) -> tuple[Network, Files]:
    best = study / BEST if (study / BEST).is_dir() else study
    model, parser = load(best), stage_parser("validate")
    require(model.classes, f"{study} only pretrained. Give a study's folder, or none.")
    settings = parser.read(["--config", str(best / folder.CONFIG)])
    data = parser.build(Namespace(data=settings.data)).data
    if not isinstance(data, Files):
        raise RunError(f"{study} isn't a study of your own files, which compare --data makes.")
    data.conform_to(model.input_format)
    try:
        _ = data.survey
    except DataError as error:
        raise DataError(f"The study's data is needed, to know what is labelled. {error}") from None
    return model, data


def _counts(classes: list[str], studied: Files) -> Tensor:
    """Of today's labels, which may have been corrected since the study."""
    counts = dict(
        zip(studied.classes, studied.dataset.pool.labels.bincount().tolist(), strict=False)
    )
    return torch.tensor([counts.get(name, 0) for name in classes])


def _thinned(
    candidates: Examples, weights: Tensor, most: int, drawn: int, seed: int
) -> tuple[Examples, Tensor]:
    """About so many, with the random draw. The weighty are likelier, and then weigh less."""
    if len(candidates) <= most:
        return candidates, weights
    chances = (most * weights / weights.sum()).clamp(max=1).where(candidates.rows >= drawn, 1.0)
    is_kept = torch.tensor(np.random.default_rng(seed).random(len(chances))) < chances
    return candidates[is_kept], (weights / chances)[is_kept]


def _mingled(drawn: list[int], picked: list[int], kind: str) -> tuple[list[int], list[str]]:
    """So that a list which is only partly filled in still has its random share."""
    entries = [
        ((turn + 0.5) / len(places), place, name)
        for places, name in ((drawn, columns.AT_RANDOM), (picked, kind))
        for turn, place in enumerate(places)
    ]
    return [place for _, place, _ in sorted(entries)], [name for *_, name in sorted(entries)]


def _table(reader: Reader, rows: Rows, kinds: list[str]) -> pd.DataFrame:
    """With a table's own cells, which a person needs to label a row."""
    names = reader.keys()
    own = {columns.INPUT: [names[row] for row in rows], columns.LABEL: "", columns.PICKED: kinds}
    if not isinstance(reader, Table):
        return pd.DataFrame(own | {columns.CHECK: reader.checks(rows)})
    table = pd.DataFrame(own | {columns.FROM: as_text(reader.path.name) * reader.path.exists()})
    taken = {*columns.OWN_COLUMNS, key_of(reader.label)}
    cells = {
        n: text(c.take(rows)) for n, c in reader.sheet.columns.items() if key_of(n) not in taken
    }
    return pd.concat([table, pd.DataFrame(cells)], axis=1)
