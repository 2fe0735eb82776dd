"""One pass over the ordinary inputs, which keeps all that fitting needs of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bnnood.data import copies
from bnnood.data.images.thumbnails import as_jpeg, as_picture, stretched
from bnnood.data.inputs import Inputs
from bnnood.features.source import Encoded, Source
from bnnood.ood.views import patches
from bnnood.ood.views.neighbours import BANK_SIZE
from bnnood.ood.views.patches import PatchBank
from bnnood.runtime.checks import require_room
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows

_THUMBNAIL_SIDE = 96


class Ordinary(NamedTuple):
    """Each array has a row for each input, in the user's order."""

    encoded: np.ndarray
    fingerprints: np.ndarray
    order: np.ndarray
    """A random order of the rows. What is bounded is taken from its start."""
    groups: np.ndarray | None = None
    """The user's, joined wherever inputs are copies. None if no two inputs are related."""
    repeat_by_nature: bool = False
    """Whether identical rows are chance, and not copies."""
    thumbnails: dict[int, bytes] | None = None
    """By row, for the photographs that may become the bank."""
    patch_bank: PatchBank | None = None
    patch_scores: np.ndarray | None = None
    """Each without the bank's patches from its own image or group."""

    def every_group(self) -> np.ndarray:
        return np.arange(len(self.encoded)) if self.groups is None else self.groups


def read_ordinary(source: Source, inputs: Inputs, groups: np.ndarray | None, seed: int) -> Ordinary:
    order = np.random.default_rng(seed).permutation(len(inputs))
    description = "Encoding" if source.name == "dinov2" else "Reading"
    with progress_bar(description, len(inputs)) as bar:
        if source.feature_kind == "photographs":
            ordinary = _read_photographs(source, inputs, groups, order, seed, bar)
        else:
            ordinary = Ordinary(*_read_in_order(source, inputs, bar), order)
    if _repeat_by_nature(source, inputs, ordinary):
        return ordinary._replace(groups=groups, repeat_by_nature=True)
    return ordinary._replace(groups=copies.join_copies(ordinary.fingerprints, groups))


def thumbnail_of(source: Source, converted: np.ndarray) -> bytes:
    image = stretched(converted) if source.conversion.value_range else converted
    return as_jpeg(as_picture(image, _THUMBNAIL_SIDE))


def _repeat_by_nature(source: Source, inputs: Inputs, ordinary: Ordinary) -> bool:
    if source.conversion.kind == "image":
        return False
    rows = ordinary.encoded
    if source.conversion.levels:  # A category must count as one column.
        rows = np.concatenate(list(source.conversion.chunks(inputs)))
    return copies.repeat_by_nature(rows, ordinary.fingerprints)


def _read_in_order(source: Source, inputs: Inputs, bar: Any) -> tuple[np.ndarray, np.ndarray]:
    pieces = []
    for converted in source.conversion.chunks(inputs):
        encoded = source.encode(converted).inputs
        require_room(encoded[0].nbytes * len(inputs), inputs.name)
        pieces.append((encoded, copies.fingerprints(converted)))
        bar.update(len(converted))
    return join_rows(pieces)


def _read_photographs(
    source: Source,
    inputs: Inputs,
    groups: np.ndarray | None,
    order: np.ndarray,
    seed: int,
    bar: Any,
) -> Ordinary:
    """The bank's pool comes first, so that no later image's patches need be kept."""
    prints = np.zeros(len(inputs), np.uint64)
    thumbnails: dict[int, bytes] = {}
    shown: set[int] = set()

    def encode(rows: np.ndarray) -> Iterator[tuple[np.ndarray, Encoded]]:
        for images in source.conversion.chosen_chunks(inputs, rows.tolist()):
            piece, rows = np.split(rows, [len(images)])
            prints[piece] = copies.fingerprints(images)
            for row, image in zip(piece.tolist(), images, strict=True):
                if len(shown) < BANK_SIZE and int(prints[row]) not in shown:
                    shown.add(int(prints[row]))
                    thumbnails[row] = thumbnail_of(source, image)
            yield piece, source.encode(images)
            bar.update(len(piece))

    def is_related(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        is_copy = np.equal.outer(prints[rows], prints[others])
        return is_copy if groups is None else is_copy | np.equal.outer(groups[rows], groups[others])

    pool_rows, later_rows = np.split(order, [patches.POOL_SIZE])
    pool = join_rows([encoded for _, encoded in encode(pool_rows)])
    choice = patches.choose_bank(pool.patches, is_related(pool_rows, pool_rows), seed)
    scores = np.empty(len(inputs), np.float32)
    vectors = np.empty((len(inputs), pool.inputs.shape[1]), np.float32)
    scores[pool_rows] = choice.scores
    vectors[pool_rows] = pool.inputs

    search = patches.prepare(choice.bank)
    for rows, encoded in encode(later_rows):
        assert encoded.patches is not None
        vectors[rows] = encoded.inputs
        hidden = is_related(rows, pool_rows[choice.donors])
        for row, is_hidden, image in zip(rows, hidden, encoded.patches, strict=True):
            scores[row] = patches.held_out_score(search, is_hidden, image)
    bank = choice.bank._replace(usual=np.asarray(max(np.median(scores), 1e-6), np.float32))
    return Ordinary(vectors, prints, order, None, False, thumbnails, bank, scores)
