"""Features from texts, by a pretrained sentence encoder, beside those of any other columns."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.features import columns as coding
from bnnood.features.hub import Origin
from bnnood.features.sentences import SentenceEncoder
from bnnood.features.source import Encoded, FeatureKind, SourceOptions
from bnnood.features.table import TableSource, conversion_for, report_columns
from bnnood.nn.networks import VECTOR_NETWORKS
from bnnood.runtime.checks import MAX_WIDTH, require_room
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import Saved, Tree

logger = logging.getLogger("bnnood")


@dataclass(frozen=True, eq=False, kw_only=True)
class TextSource(TableSource):
    """An encoded row has the other columns first, and then each text's embedding."""

    kind = "text"
    encoder: SentenceEncoder

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        if not inputs.text_columns:
            return None
        reading = conversion_for(inputs)
        assert reading.levels is not None
        rows = np.concatenate(list(reading.chunks(inputs)))
        if not np.nanmax(np.abs(rows - rows[0])) > 0:
            raise BnnoodError(f"The texts of {inputs.name} are all the same. Give varied ones.")
        columns = coding.fit_columns(rows, reading.levels, are_embeddings=False)
        head = str(options.encoder).lower()
        names_a_head = head in VECTOR_NETWORKS
        encoder = SentenceEncoder.named(None if names_a_head else options.encoder)
        source = cls(
            conversion=reading,
            architecture=head if names_a_head else "linear",
            columns=columns,
            are_embeddings=not len(columns.origins()),
            encoder=encoder,
        )
        width = len(columns.origins()) + source.text_width
        if width > MAX_WIDTH:
            raise BnnoodError(
                f"With {encoder.width} for each column of text, {inputs.name} has {width:,} "
                f"features; the limit is {MAX_WIDTH:,}. Leave some out with --column NAME=ignore."
            )
        require_room(4 * width * len(inputs), inputs.name)
        logger.info("Encoder: %s (pretrained and frozen, for text).", encoder.origin.location)
        if not reading.table.is_one_text:
            report_columns(columns, reading, rows)
        return source

    @property
    def name(self) -> str:
        return "sentences"

    @property
    def feature_kind(self) -> FeatureKind:
        kind = super().feature_kind
        return "table_with_text" if kind == "table" else kind

    @property
    def text_width(self) -> int:
        return self.encoder.width * len(self.conversion.table.text_columns)

    @cached_property
    def column_origins(self) -> np.ndarray | None:
        if self.are_embeddings:
            return None
        texts = np.repeat(self.conversion.table.text_columns, self.encoder.width)
        return np.concatenate([self.columns.origins(), texts])

    @property
    def comparable_columns(self) -> np.ndarray | None:
        """Beside other columns, a text shows in a batch's shift only through the scores."""
        return None if self.are_embeddings else self.columns.comparable()

    def converted_and_encoded(self, inputs: Inputs) -> Iterator[tuple[np.ndarray, Encoded]]:
        assert inputs.levels is not None
        start = 0
        for converted, others in super().converted_and_encoded(inputs):
            codes = inputs.rows(start, start + len(converted))
            start += len(converted)
            # A text then varies about as much as all the other columns together.
            length = (others.inputs.shape[1] or self.encoder.width) ** 0.5
            parts = [others.inputs]
            for column in inputs.text_columns:
                texts = [inputs.levels[column][int(code)] for code in codes[:, column]]
                parts.append(length * self.encoder.encode(texts))
            unseen = None if self.are_embeddings else others.unseen
            yield converted, Encoded(np.hstack(parts), unseen=unseen)

    @property
    def options(self) -> SourceOptions:
        return SourceOptions(encoder=self.encoder.origin.location)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = super().describe()
        return header | {"backbone": self.encoder.origin.to_save()}, arrays

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        origin = Origin(**saved.header["backbone"])
        encoder = SentenceEncoder.again(origin, saved.path, options.encoder)
        return super().restore(saved, options._replace(encoder=None), encoder=encoder, **common)
