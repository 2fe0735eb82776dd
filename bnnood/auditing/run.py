"""From a labelled data set to its `Audit`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnood.auditing.duplicates import find_copies, numbered_groups
from bnnood.auditing.findings import Findings, Workings
from bnnood.auditing.label_columns import without_copies_of_label
from bnnood.auditing.leaks import Leaks
from bnnood.auditing.reading import Reader, Traits
from bnnood.auditing.strangers import FENCE, score_strangers
from bnnood.data.dependence import find_dependence
from bnnood.data.groups import groups_of
from bnnood.data.inputs import Inputs
from bnnood.data.labels import UNLABELLED, given_labels, require_one_spelling
from bnnood.data.opening import open_inputs
from bnnood.data.tables.delimited import write_table
from bnnood.data.tables.reading import TableOptions
from bnnood.features.source import SourceOptions
from bnnood.noisy.probe import judge_features
from bnnood.noisy.transitions import expected_counts
from bnnood.runtime.checks import require_seed
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.randomness import key_of, pinned_settings
from bnnood.runtime.storage import PathLike

logger = logging.getLogger("bnnood")

MIN_INPUTS = 10
MAX_INPUTS = 1_000_000
MAX_CLASSES = 2000
MAX_INPUTS_TIMES_CLASSES = 100_000_000
_DOUBTFUL = 0.01
_AMBIGUOUS = 0.5
"""In bits: the entropy of odds of about eight to one."""
_COLUMNS = "id label suggested label_doubt label_issue score p_value duplicate_group stranger note"


class Audit(Findings):
    """What `bnnood.audit` found, and the ways to write it out."""

    def to_frame(self) -> Any:
        """The table that `bnnood audit` writes, as a pandas frame whose index is `id` too."""
        import pandas

        frame = pandas.DataFrame(self._columns(), index=list(self.id))
        return frame.astype({"duplicate_group": "Int64"})

    def write_csv(self, path: PathLike) -> None:
        """One row for each input, in their own order."""
        table = self._columns()
        write_table(path, table, zip(*table.values(), strict=True))

    def write_report(self, path: PathLike) -> None:
        """A self-contained HTML page to work through, worst first."""
        from bnnood.auditing.report import write_audit_report  # matplotlib is slow to import.

        write_audit_report(self, path)

    def _columns(self) -> dict[str, Any]:
        groups = [None if group < 0 else group for group in self.duplicate_group.tolist()]
        table = {name: getattr(self, name) for name in _COLUMNS.split()}
        table |= {"id": list(self.id), "duplicate_group": groups}
        leaks = self.workings.leaks
        if leaks is not None:
            copies = {row: leaks.against.ids[x] for row, x in leaks.first_copies().items()}
            table["leak"] = np.array([copies.get(row) for row in range(len(self))], object)
        return table


@pinned_settings()
def audit(
    data: Any,
    labels: ArrayLike | None = None,
    *,
    against: Any = None,
    encoder: PathLike | None = None,
    model: Any = None,
    groups: ArrayLike | PathLike | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    columns: Mapping[Any, str] | None = None,
    encoding: str | None = None,
    layers: Mapping[str, Any] | None = None,
    image_size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
) -> Audit:
    """Find the wrong labels, the strangers and the duplicates in a data set. Nothing is changed.

    No input is judged by a model that trained on it, on a copy of it or on its group.

    Args:
        data: Anything that `fit` takes.
        labels: A number or string for each input; None, NaN or "" where it has none. By default,
            those that the data hold, such as the subfolders of a folder.
        against: A second set, such as the test data. `leaks` then pairs the inputs with their
            copies in it. Nothing else is judged of it.
        encoder: For images: "dinov2", a DINOv2 folder, or "pixels". The default is pixels for
            images under 32 px and grey ones up to 64 px, and else DINOv2. For text: a sentence
            encoder's name on the hub, or its folder.
        model: Your own network, in any form that `fit` takes, in place of an encoder. Only its
            embeddings are used.
        groups: A patient, video or the like for each input, in any form that `fit` takes.
        seed: Fixes the folds and the training.
        skip_unreadable: Warn about a broken image file and go on, instead of stopping.
        columns: Roles for a table's columns, as in `fit`.
        encoding: Of a table's text file, such as "cp1252". The default is UTF-8.
        layers: With `model=`, as in `fit`.
        image_size: Likewise.
        mean: Likewise.
        std: Likewise.
    """
    require_seed(seed)
    options = SourceOptions(
        encoder, model, layers=layers, image_size=image_size, mean=mean, std=std
    )
    if model is None and any(x is not None for x in (layers, image_size, mean, std)):
        raise BnnoodError("The layers, size, mean and std are of your own model. Give --model too.")
    tables = TableOptions(
        columns, encoding, keeps_numbers=model is not None, reads_text=model is None
    )
    inputs = _without_logits(open_inputs(data, skip_unreadable=skip_unreadable, tables=tables))
    given = given_labels(inputs, labels)
    _require_size(len(inputs), len(given.classes))
    require_one_spelling(given.classes, "labels")
    given_groups = groups_of(inputs, groups, encoding)
    if model is None:
        inputs = without_copies_of_label(inputs, given.targets, columns or ())
    reader = Reader.choose(inputs, options)
    sets = [inputs if model is None else reader.conversion.batched(inputs)]
    if against is not None:
        tables = TableOptions(encoding=encoding, fitted=reader.conversion.table)
        other = _without_logits(open_inputs(against, "the second set", skip_unreadable, tables))
        _require_size(len(inputs) + len(other), 0)
        sets.append(reader.conversion.batched(other))
    reading = reader.read(*sets)
    logger.info("Inputs: %s; classes: %s.", f"{len(inputs):,}", f"{len(given.classes):,}")

    copy_of = find_copies(reading.traits, reading.points)
    leaks = None if against is None else Leaks.find(sets[1], copy_of)
    copy_of = np.unique(copy_of[: len(inputs)], return_inverse=True)[1]
    reading = reading._replace(
        points=reading.points[: len(inputs)], traits=Traits(reading.traits.fingerprints)
    )
    related = find_dependence(
        reading.points, given_groups, copy_of, classes=given.targets, times=inputs.times
    ).blocks()
    if len(np.unique(related)) < 3:
        raise BnnoodError(
            "These inputs are all copies of one or two, or in one or two groups, so none can be "
            "judged by the others. Give more data, or finer groups."
        )

    targets = given.targets
    judgement = judge_features(key_of(seed), reading.points, targets, related, len(given.classes))
    judged = judgement.is_judged
    doubt = judgement.doubt(targets)
    wrong_share = float(doubt[judged].mean()) if judged.any() else 0.0
    is_issue = judged & (doubt > 0.5)
    suggested = np.where(targets == UNLABELLED, judgement.likeliest, targets)
    is_doubtful = judged & (doubt > _DOUBTFUL)
    if is_doubtful.any():
        is_other = np.arange(len(given.classes)) != targets[is_doubtful, None]
        suggested[is_doubtful] = np.argmax(judgement.beliefs[is_doubtful] * is_other, axis=1)

    are_directions = reading.are_directions
    strangeness = score_strangers(reading.points, targets, related, copy_of, are_directions, seed)
    found = Audit(
        id=inputs.ids,
        label=given.names(targets),
        suggested=given.names(suggested),
        # With nothing to judge a label by, it is as doubtful as any other.
        label_doubt=np.where(judged, doubt, np.where(targets == UNLABELLED, np.nan, wrong_share)),
        label_issue=is_issue,
        score=strangeness.score,
        p_value=strangeness.p_value,
        duplicate_group=numbered_groups(copy_of),
        stranger=strangeness.score > FENCE,
        uncertainty=judgement.uncertainty,
        ambiguous=judgement.uncertainty >= _AMBIGUOUS,
        wrong_share=wrong_share,
        classes=given.classes,
        confusion=expected_counts(judgement.beliefs[judged], targets[judged]),
        workings=Workings(
            inputs, reading, targets, suggested, judgement.likeliest, judged, judgement.skill, leaks
        ),
    )
    for caution in found.cautions:
        warn(caution)
    return found


def _without_logits(inputs: Inputs) -> Inputs:
    if inputs.logits is not None:
        logger.info("The logits go unused, since their model may have learned these very labels.")
    return replace(inputs, logits=None, features=None)


def _require_size(count: int, classes: int) -> None:
    if count < MIN_INPUTS:
        raise BnnoodError(f"An audit needs at least {MIN_INPUTS} inputs, and got {count}.")
    if classes > MAX_CLASSES:
        raise BnnoodError(
            f"There are {classes:,} distinct labels, and the limit is {MAX_CLASSES:,}. Check that "
            "they are classes and not names, or audit some of the classes at a time."
        )
    most = min(MAX_INPUTS, MAX_INPUTS_TIMES_CLASSES // max(classes, 1))
    if count > most:
        raise BnnoodError(
            f"There are {count:,} inputs, and with {classes:,} classes an audit's limit is "
            f"{most:,}. Audit a part at a time."
        )
