"""Features from a table and the user's classifier of it: the scaled columns, and its logits.

Such a classifier has no embedding, so the columns stand in for one.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.data.tables.reading import is_table
from bnnood.features import batch_dependence
from bnnood.features.adapters.adapter import first_words
from bnnood.features.adapters.tabular import TabularClassifier, as_classifier
from bnnood.features.outputs import name_logits, splitting
from bnnood.features.source import Encoded, Source, SourceOptions, TrainingData, other_model
from bnnood.features.table import TableSource
from bnnood.nn.sampler import Model
from bnnood.runtime import places
from bnnood.runtime.errors import BnnoodError, listed, warn
from bnnood.runtime.storage import Saved, Tree

logger = logging.getLogger("bnnood")

_PROBE_TOLERANCE = 5e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifierSource(Source):
    kind = "classifier"
    table: TableSource
    classifier: TabularClassifier
    runs_alone: bool
    probe: dict[str, Any]
    """Made-up rows by column, as "rows", and the "logits" by which the model is known later."""

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        classifier = None if options.model is None else as_classifier(options.model)
        if classifier is None:
            return None
        for name in ("layers", "image_size", "mean", "std"):
            if getattr(options, name) is not None:
                raise BnnoodError(f"A classifier of tables has no {name}. Leave that out.")
        inputs.require_one_array()
        table = TableSource.choose(inputs, SourceOptions())
        if table is None:
            raise BnnoodError(f"This model classifies rows, and {inputs.name} is not a table.")
        frame = _frame_for(classifier, inputs)
        _logits(classifier, frame)  # It must take every ordinary row.
        rows = _typical_rows(frame)
        probe = {"rows": rows, "logits": _logits_of_columns(classifier, rows).tolist()}
        logger.info("Model: the embedding is the table's columns; the logits are the classifier's.")
        return cls(
            conversion=table.conversion,
            table=table,
            classifier=classifier,
            runs_alone=_must_run_alone(classifier, frame),
            probe=probe,
        )

    def fit(self, data: TrainingData) -> Self:
        count = self._logit_count
        classes = self.classifier.classes
        if classes is None or len(classes) != count:
            classes = name_logits(data.classes, count)
        training, validation = (
            {"input": batch["input"][:, :-count]} for batch in (data.training, data.validation)
        )
        table = self.table.fit(
            data._replace(training=training, validation=validation, classes=None)
        )
        return replace(self, table=table, classes=classes)

    @property
    def name(self) -> str:
        return "own model"

    @property
    def model(self) -> Model:
        return splitting((len(self.table.columns.origins()), self._logit_count, 0))

    @property
    def options(self) -> SourceOptions:
        return SourceOptions(model=self.classifier.given)

    def seen_once(self, inputs: Inputs) -> np.ndarray:
        return self.table.seen_once(inputs)

    def converted_and_encoded(self, inputs: Inputs) -> Iterator[tuple[np.ndarray, Encoded]]:
        frame = _frame_for(self.classifier, inputs)
        start = 0
        for converted, encoded in self.table.converted_and_encoded(inputs):
            logits = self._logits_or_nan(frame.iloc[start : start + len(converted)])
            failed = start + np.flatnonzero(np.isnan(logits).any(axis=1))
            if len(failed):
                warn(
                    f"The model fails on the rows {listed(failed.tolist())} of {inputs.name}. They "
                    "get the highest score."
                )
            start += len(converted)
            joined = np.hstack([encoded.inputs, logits], dtype=np.float32)
            yield converted, encoded._replace(inputs=joined)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = self.table.describe()
        path = self.classifier.path
        own = {
            "model_file": path and places.alias_of(path),
            "runs_alone": self.runs_alone,
            "probe": self.probe,
        }
        return header | own, arrays

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        classifier = as_classifier(options.own_model(saved))
        probe = saved.header["probe"]
        if classifier is None or not _gives(classifier, probe):
            raise other_model(saved)
        table = TableSource.restore(saved, SourceOptions(), conversion=common["conversion"])
        runs_alone = saved.header["runs_alone"]
        return cls(table=table, classifier=classifier, runs_alone=runs_alone, probe=probe, **common)

    @property
    def _logit_count(self) -> int:
        return len(self.probe["logits"][0])

    def _logits_or_nan(self, frame: Any) -> np.ndarray:
        """A row that the model refuses, such as one with a new category, must not stop the rest."""
        if len(frame) == 1 or not self.runs_alone:
            with suppress(BnnoodError):
                return _logits(self.classifier, frame)
        if len(frame) == 1:
            return np.full((1, self._logit_count), np.nan)
        halves = (frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :])
        return np.concatenate([self._logits_or_nan(half) for half in halves])


def picks_its_columns(model: Any, data: Any) -> bool:
    """Whether it takes a table's columns by name, and so gets them whatever their roles here."""
    if not is_table(Path(data).expanduser() if isinstance(data, str | os.PathLike) else data):
        return False
    classifier = as_classifier(model)
    return classifier is not None and classifier.columns is not None


def _frame_for(classifier: TabularClassifier, inputs: Inputs) -> Any:
    """The columns that it takes, in its order, and as the user gave them."""
    import pandas

    if inputs.frame is not None and (classifier.columns or inputs.levels):
        frame = inputs.frame()
    else:
        frame = pandas.DataFrame(inputs.rows(0, len(inputs)))
    if classifier.columns is None:
        return frame if not inputs.levels else frame.rename(columns=str)[list(inputs.columns or ())]
    if inputs.columns is None and frame.shape[1] == len(classifier.columns):
        return frame.set_axis(classifier.columns, axis=1)
    found = {name: classifier.column_for(name, frame) for name in classifier.columns}
    missing = [name for name, column in found.items() if column is None]
    if missing:
        raise BnnoodError(
            f"The model takes the columns {listed(missing)}, which {inputs.name} lacks."
        )
    return frame[list(found.values())]


def _logits(classifier: TabularClassifier, frame: Any) -> np.ndarray:
    try:
        logits = np.asarray(classifier.logits(frame), np.float64)
    except MemoryError:
        raise
    except Exception as error:  # Whatever the user's pipeline raises.
        raise BnnoodError(
            f"The model failed on the table: {first_words(error)}. Give rows as it took them in "
            "training."
        ) from error
    if logits.ndim != 2 or logits.shape[1] < 2 or not np.isfinite(logits).all():
        raise BnnoodError("The model gives no finite score for each class of each ordinary row.")
    return logits


def _must_run_alone(classifier: TabularClassifier, frame: Any) -> bool:
    rows = batch_dependence.example_rows(len(frame))
    tried = frame.iloc[[*rows, rows[0]]].copy()
    for place in np.flatnonzero([dtype.kind == "f" for dtype in tried.dtypes]):
        values = tried.iloc[:, place].to_numpy(float, na_value=np.nan)
        tried.iloc[-1, place] = np.float32(batch_dependence.extreme_among(values, True))
    numbers = np.arange(len(tried))
    return batch_dependence.must_run_alone(
        lambda batch: _logits(classifier, tried.iloc[batch]), numbers[:-1], numbers[-1]
    )


def _typical_rows(frame: Any) -> list[dict[str, Any]]:
    """Three, by column. Quartiles and the commonest categories are nobody's own row."""
    columns = []
    for name, column in frame.items():
        present = column.dropna()
        if column.dtype.kind in "iufmM" and len(present):
            values = present.quantile([0.25, 0.5, 0.75], interpolation="nearest").tolist()
        else:
            counts = present.value_counts()
            values = (counts.index[counts > 1].tolist() or ["" if len(present) else None]) * 3
        plain = [x if isinstance(x, str | int | float | None) else str(x) for x in values[:3]]
        columns.append({"name": str(name), "values": plain, "kind": column.dtype.kind})
    return columns


def _logits_of_columns(classifier: TabularClassifier, columns: list[dict[str, Any]]) -> np.ndarray:
    import pandas

    readers = {"M": pandas.to_datetime, "m": pandas.to_timedelta}
    frame = pandas.DataFrame(
        {x["name"]: readers.get(x["kind"], list)(x["values"]) for x in columns}
    )
    return _logits(classifier, frame)


def _gives(classifier: TabularClassifier, probe: dict[str, Any]) -> bool:
    found, saved = _logits_of_columns(classifier, probe["rows"]), np.array(probe["logits"])
    return found.shape == saved.shape and np.allclose(
        found, saved, _PROBE_TOLERANCE, _PROBE_TOLERANCE
    )
