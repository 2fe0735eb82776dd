"""From a labelled data set to its `Audit`."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnood.auditing.duplicates import find_copies, numbered_groups
from bnnood.auditing.findings import Findings, Workings
from bnnood.auditing.reading import read_inputs, without_copies_of_label
from bnnood.auditing.strangers import FENCE, score_strangers
from bnnood.data.dependence import find_dependence
from bnnood.data.groups import groups_of
from bnnood.data.labels import UNLABELLED, given_labels, require_one_spelling
from bnnood.data.opening import open_inputs
from bnnood.data.tables.delimited import write_table
from bnnood.data.tables.reading import TableOptions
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
        return table | {"id": list(self.id), "duplicate_group": groups}


@pinned_settings()
def audit(
    data: Any,
    labels: ArrayLike | None = None,
    *,
    encoder: PathLike | None = None,
    groups: ArrayLike | PathLike | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    columns: Mapping[Any, str] | None = None,
    encoding: str | None = None,
) -> Audit:
    """Find the wrong labels, the strangers and the duplicates in a data set. Nothing is changed.

    No input is judged by a model that trained on it, on a copy of it or on its group.

    Args:
        data: Anything that `fit` takes.
        labels: A number or string for each input; None, NaN or "" where it has none. By default,
            those that the data hold, such as the subfolders of a folder.
        encoder: For images: "dinov2", a DINOv2 folder, or "pixels". The default is pixels for
            images under 32 px and grey ones up to 64 px, and else DINOv2.
        groups: A patient, video or the like for each input, in any form that `fit` takes.
        seed: Fixes the folds and the training.
        skip_unreadable: Warn about a broken image file and go on, instead of stopping.
        columns: Roles for a table's columns, as in `fit`.
        encoding: Of a table's text file, such as "cp1252". The default is UTF-8.
    """
    require_seed(seed)
    tables = TableOptions(columns, encoding)
    inputs = open_inputs(data, skip_unreadable=skip_unreadable, tables=tables)
    given = given_labels(inputs, labels)
    _require_size(len(inputs), len(given.classes))
    require_one_spelling(given.classes, "labels")
    given_groups = groups_of(inputs, groups, encoding)
    inputs = without_copies_of_label(inputs, given.targets, columns or ())
    reading = read_inputs(inputs, encoder)
    logger.info("Inputs: %s; classes: %s.", f"{len(inputs):,}", f"{len(given.classes):,}")

    each = np.arange(len(inputs))
    copy_of = each
    if reading.fingerprints is not None:
        copy_of = find_copies(reading.fingerprints, reading.sketches)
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
    if is_issue.any():
        is_other = np.arange(len(given.classes)) != targets[is_issue, None]
        suggested[is_issue] = np.argmax(judgement.beliefs[is_issue] * is_other, axis=1)

    are_directions = reading.kind == "photographs"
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
            inputs, reading, targets, suggested, judgement.likeliest, judged, judgement.skill
        ),
    )
    for caution in found.cautions:
        warn(caution)
    return found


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
