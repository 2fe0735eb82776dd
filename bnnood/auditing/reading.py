"""One pass over the inputs, which turns each into a point whose distances mean something."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from bnnood.auditing import alignment
from bnnood.data import copies, survey
from bnnood.data.conversion import Conversion
from bnnood.data.images import pixels
from bnnood.data.inputs import Inputs
from bnnood.features.columns import is_continuous
from bnnood.features.own_model import OwnModelSource
from bnnood.features.source import Source, SourceOptions, TrainingData
from bnnood.features.sources import SOURCES, choose_source
from bnnood.nn.sampler import Sampler
from bnnood.runtime.checks import require_room
from bnnood.runtime.errors import BnnoodError, BnnoodWarning
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.randomness import fixed_keys, key_of
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import filled_in, join_rows
from bnnood.training.job import Job

logger = logging.getLogger("bnnood")

PIXELS = "pixels"
_PIXEL_SIDE = 32
_SKETCH_SIDE = 16
_LEAST_CONTRAST = 4.0
"""Of 255. A blank image's noise is not magnified beyond this."""
_SURVEYED_ROWS = 1000
_TRACED = 32
_DRAWS = 4


class Traits(NamedTuple):
    """What copies are told by. Each array has a row for each input."""

    fingerprints: np.ndarray | None
    """None if identical rows are chance, and not copies."""
    sketches: np.ndarray | None = None
    """In which near copies lie close together."""
    thumbnails: np.ndarray | None = None
    """Of photographs, for crops."""
    texts: np.ndarray | None = None


class Reading(NamedTuple):
    kind: Literal["photographs", "pixels", "embeddings", "table", "texts"]
    points: np.ndarray
    """A row for each input."""
    traits: Traits
    conversion: Conversion
    column_origins: np.ndarray | None = None

    @property
    def are_directions(self) -> bool:
        return self.kind in ("photographs", "texts")


class Reader(NamedTuple):
    """It is chosen for one set of inputs, and reads another in the same way."""

    conversion: Conversion
    source: Source | None = None
    """None for pixels."""

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self:
        if options.model is not None:
            source = _own_encoder(inputs, options)
        elif inputs.are_images:
            return cls._for_images(inputs, options.encoder)
        elif options.encoder is not None and not inputs.text_columns:
            raise BnnoodError(f"{inputs.name} holds rows, which need no encoder. Leave it out.")
        else:
            source = choose_source(inputs, options)
        return cls(source.conversion, source)

    @classmethod
    def _for_images(cls, inputs: Inputs, encoder: PathLike | None) -> Self:
        side, is_grey = survey.survey_images(inputs)
        # Small grey images are mostly characters, which pixels tell apart at far less cost.
        is_small = side < _PIXEL_SIDE or (is_grey and side <= survey.MAX_SIDE)
        wants_pixels = str(encoder).lower() == PIXELS
        if wants_pixels or (encoder is None and (is_small or _is_unscaled(inputs, side))):
            logger.info("Encoder: pixels. For photographs, however small, give --encoder dinov2.")
            side = int(np.clip(side, survey.MIN_SIDE, _PIXEL_SIDE))
            return cls(survey.for_network(inputs, side))
        # Photographs are encoded as `fit` would, so that either finds them in the cache.
        options = SourceOptions(encoder or "dinov2", as_given=side <= survey.MAX_SIDE)
        source = SOURCES["pretrained"].choose(inputs, options)
        if source is None:
            raise BnnoodError(
                f"An audit's encoders for images are dinov2, its folder, and pixels; not {encoder}."
            )
        return cls(source.conversion, source)

    def read(self, *sets: Inputs) -> Reading:
        """One set after the other. The first decides whether rows repeat by nature."""
        count = sum(map(len, sets))
        whole: Any = None
        done = 0
        with progress_bar("Encoding", count) as bar:
            for converted, points in (x for inputs in sets for x in self._chunks(inputs)):
                part = np.asarray(points, np.float32), self._traits(converted)
                if whole is None:
                    require_room(part[0][0].nbytes * count, sets[0].name)
                whole = filled_in(whole, part, done, count)
                done += len(points)
                bar.update(len(points))
        points, traits = whole
        return self._reading(points, traits, sets)

    def _chunks(self, inputs: Inputs) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self.source is None:
            yield from ((x, x.reshape(len(x), -1)) for x in self.conversion.chunks(inputs))
            return
        chunks = self.source.converted_and_encoded(inputs)
        if not isinstance(self.source, OwnModelSource):
            yield from ((converted, encoded.inputs) for converted, encoded in chunks)
            return
        model = self.source.model
        sampler = Sampler(model, fixed_keys(_DRAWS if model.stochastic else 1))
        for converted, encoded in chunks:
            points = join_rows(x.embedding.mean(axis=1) for x in sampler.chunks(encoded.inputs))
            if not np.isfinite(points).all():
                raise BnnoodError(f"The model gives NaN or infinity on some of {inputs.name}.")
            yield converted, points

    def _traits(self, converted: np.ndarray) -> Traits:
        traits = Traits(copies.fingerprints(converted))
        if not _are_pictures(converted):
            return traits
        images = converted
        if self.conversion.value_range:
            images = np.interp(images, self.conversion.value_range, (0, 255)).astype(np.float32)
        if images.shape[-1] not in pixels.CHANNEL_COUNTS:
            images = np.moveaxis(images, 1, -1)
        traits = traits._replace(sketches=_sketches(images))
        if self.source is None:
            return traits
        grey = pixels.conform(images, (alignment.SIDE, alignment.SIDE, 1))[..., 0]
        return traits._replace(thumbnails=np.rint(grey).clip(0, 255).astype(np.uint8))

    def _reading(self, points: np.ndarray, traits: Traits, sets: Sequence[Inputs]) -> Reading:
        if self.source is None:
            return Reading("pixels", points, traits, self.conversion)
        if traits.thumbnails is not None:
            return Reading("photographs", _to_unit_length(points), traits, self.conversion)
        if self.source.feature_kind == "embeddings" and self.source.text_width:
            traits = traits._replace(texts=_texts_of(sets))
            return Reading("texts", _to_unit_length(points), traits, self.conversion)
        origins = self.source.column_origins
        if self.source.feature_kind in ("embeddings", "network"):
            return Reading("embeddings", points, traits._replace(sketches=points), self.conversion)
        if not self.source.text_width and self._repeat_by_nature(sets[0], traits):
            logger.info("These columns allow so few rows that identical ones are no copies.")
            return Reading("table", points, Traits(None), self.conversion, origins)
        if is_continuous(points[:_SURVEYED_ROWS]):
            traits = traits._replace(sketches=points)
        return Reading("table", points, traits, self.conversion, origins)

    def _repeat_by_nature(self, inputs: Inputs, traits: Traits) -> bool:
        assert traits.fingerprints is not None
        rows = np.concatenate(list(self.conversion.chunks(inputs)))
        return copies.repeat_by_nature(rows, traits.fingerprints[: len(rows)])


def _own_encoder(inputs: Inputs, options: SourceOptions) -> Source:
    if options.encoder is not None:
        raise BnnoodError("Give --model (model=) or --encoder (encoder=), not both.")
    source = choose_source(inputs, options)
    if not isinstance(source, OwnModelSource):
        raise BnnoodError(
            "An audit takes a network's embeddings, and this model has none. Leave it out: the "
            "audit trains its own classifiers, which never see the label that they judge."
        )
    inputs = source.conversion.batched(inputs)
    first = {"input": source.conversion.convert(inputs, range(min(len(inputs), _TRACED)))}
    with warnings.catch_warnings(action="ignore", category=BnnoodWarning):  # They are of scores.
        fitted = source.fit(TrainingData(key_of(0), first, first, None, None, None, Job.train))
    logger.info("If the model was trained on these labels, it hides those that it memorised.")
    return fitted


def _are_pictures(converted: np.ndarray) -> bool:
    """What a user's own model takes may have its channels first."""
    if converted.ndim != 4:
        return False
    _, first, middle, last = converted.shape
    return middle >= survey.MIN_SIDE and (last in pixels.CHANNEL_COUNTS or first in (1, 3))


def _to_unit_length(points: np.ndarray) -> np.ndarray:
    points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None].clip(1e-30)
    return points


def _texts_of(sets: Sequence[Inputs]) -> np.ndarray:
    texts = [
        " ".join(str(inputs.cell(row, column)) for column in inputs.text_columns)
        for inputs in sets
        for row in range(len(inputs))
    ]
    return np.array(texts, object)


def _is_unscaled(inputs: Inputs, side: int) -> bool:
    """DINOv2 cannot take values that do not say what white is, such as standardised ones."""
    return side <= survey.MAX_SIDE and survey.for_network(inputs).value_range is not None


def _sketches(images: np.ndarray) -> np.ndarray:
    """So small that resizing and compression leave them alone, and all of one contrast."""
    side = min(_SKETCH_SIDE, images.shape[1])
    small = pixels.conform(images, (side, side, images.shape[-1])).astype(np.float32)
    centred = small - small.mean(axis=(1, 2), keepdims=True)
    # A flat colour is all that tells some images apart, so a little of it is kept.
    faded = centred + (small - centred) / 10
    return faded / (centred.std(axis=(1, 2, 3), keepdims=True) + _LEAST_CONTRAST)
