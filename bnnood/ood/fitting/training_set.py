"""One pass over the ordinary inputs, which keeps all that fitting needs of them."""

import tempfile
from typing import NamedTuple

import numpy as np

from bnnood.data import copies
from bnnood.data.dependence import Dependence, find_dependence, require_enough
from bnnood.data.inputs import Inputs
from bnnood.features.pretrained import PretrainedSource
from bnnood.features.source import Source
from bnnood.ood.reference_index import ReferenceIndex, thumbnail_of
from bnnood.ood.views.view import BANK_SIZE
from bnnood.runtime.checks import require_room
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import filled_in


class PatchStore:
    """Each photograph's patches, in a temporary file, since they take 200 kB or more."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: list[int] = []

    def __del__(self) -> None:
        self._file.close()

    def __getitem__(self, row: int) -> np.ndarray:
        self._file.seek(self._starts[row])
        return np.load(self._file, allow_pickle=False)

    def extend(self, images: np.ndarray) -> None:
        for patches in images:
            self._starts.append(self._file.tell())
            np.save(self._file, patches)


class EncodedTrainingSet(NamedTuple):
    """Each array has a row for each input, in the user's order."""

    inputs: Inputs
    encoded: np.ndarray
    patches: PatchStore | None
    classes: np.ndarray | None
    """The user's label for each target."""
    targets: np.ndarray | None
    fingerprints: np.ndarray | None
    """None if identical rows are chance, and not copies."""
    dependence: Dependence
    unseen: np.ndarray
    """What `Encoded.unseen` would be had the input been left out, but without naming the column."""
    known_outliers: np.ndarray = np.empty(0, np.int64)
    """The rows that the user also gave as outliers. They neither vouch nor calibrate."""

    @property
    def classes_in_words(self) -> str:
        return "no labels" if self.classes is None else f"{len(self.classes):,} classes"


def encode_training_set(
    source: Source,
    inputs: Inputs,
    classes: np.ndarray | None,
    targets: np.ndarray | None,
    groups: np.ndarray | None,
) -> EncodedTrainingSet:
    whole = None
    done = 0
    patches = None
    is_slow = source.name == "dinov2" or source.text_width
    with progress_bar("Encoding" if is_slow else "Reading", len(inputs)) as bar:
        for converted, chunk in source.converted_and_encoded(inputs):
            require_room(chunk.inputs[0].nbytes * len(inputs), inputs.name)
            part = chunk.inputs, copies.fingerprints(converted)
            whole = filled_in(whole, part, done, len(inputs))
            done += len(converted)
            if chunk.patches is not None:
                patches = patches or PatchStore()
                patches.extend(chunk.patches)
            bar.update(len(converted))
    assert whole is not None
    encoded, fingerprints = whole
    if _repeat_by_nature(source, inputs, encoded, fingerprints):
        fingerprints = None
    dependence = find_dependence(encoded, groups, fingerprints, classes=targets, times=inputs.times)
    unseen = np.where(source.seen_once(inputs), 0, -1).astype(np.int16)
    return EncodedTrainingSet(
        inputs, encoded, patches, classes, targets, fingerprints, dependence, unseen
    )


def encode_details(source: PretrainedSource, inputs: Inputs) -> PatchStore:
    """A second pass, over photographs that deserve a closer look."""
    details = PatchStore()
    with progress_bar("Encoding in detail", len(inputs)) as bar:
        for patches in source.patch_chunks(inputs, range(len(inputs))):
            details.extend(patches)
            bar.update(len(patches))
    return details


def with_known_outliers(
    source: Source, training_set: EncodedTrainingSet, outliers: list[Inputs]
) -> EncodedTrainingSet:
    """Where equal rows are chance, an ordinary one may equal an outlier, and so stays."""
    if training_set.fingerprints is None or not outliers:
        return training_set
    prints = np.concatenate([source.conversion.fingerprints(inputs) for inputs in outliers])
    rows = np.flatnonzero(np.isin(training_set.fingerprints, prints))
    require_enough(len(training_set.encoded) - len(rows))
    return training_set._replace(known_outliers=rows)


def index_reference(
    source: Source,
    training_set: EncodedTrainingSet,
    fitted: np.ndarray,
    reference: np.ndarray,
    classes: np.ndarray,
) -> ReferenceIndex:
    """Of the `fitted` rows. The first of `reference`, with these `classes`, are the bank."""
    prints = training_set.fingerprints
    index = ReferenceIndex(None if prints is None else np.unique(prints[fitted]))
    index = index.with_folder_of(training_set.inputs)
    bank = reference[:BANK_SIZE].tolist()
    if not bank:
        return index
    index = index._replace(classes=classes[: len(bank)].astype(np.int32))
    index = index.with_ids([training_set.inputs.ids[row] for row in bank])
    if training_set.classes is not None:
        index = index.with_labels(training_set.classes)
    if source.text_width:
        return index.with_texts(training_set.inputs, bank)
    # Files are read again when a report needs them.
    if source.conversion.kind != "image" or (
        index.folder is not None and training_set.inputs.array is None
    ):
        return index
    chunks = source.conversion.chosen_chunks(training_set.inputs, bank)
    files = [thumbnail_of(image, source.conversion) for images in chunks for image in images]
    return index.with_thumbnails(files)


def _repeat_by_nature(
    source: Source, inputs: Inputs, rows: np.ndarray, fingerprints: np.ndarray
) -> bool:
    if source.conversion.kind == "image" or source.text_width:
        return False
    # A category must count as one column, and a classifier's logits as none.
    if source.conversion.levels or source.kind == "classifier":
        rows = np.concatenate(list(source.conversion.chunks(inputs)))
    return copies.repeat_by_nature(rows, fingerprints)
