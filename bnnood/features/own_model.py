"""Features from the user's own trained model, which is used as it is and never saved."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from bnnood.data import survey
from bnnood.data.inputs import Inputs
from bnnood.data.layout import Layout
from bnnood.features import batch_dependence, normalisation
from bnnood.features.adapters import adapt
from bnnood.features.adapters.adapter import Adapter, ForeignAdapter
from bnnood.features.adapters.layers import (
    Layers,
    checked_names,
    choose_layers,
    describe,
    is_returned,
    names_in,
    with_channel_axes,
)
from bnnood.features.calling import Call, choose_call
from bnnood.features.normalisation import Normalisation
from bnnood.features.outputs import name_logits
from bnnood.features.source import Source, SourceOptions, TrainingData, other_model
from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.runtime import places
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import Saved, Tree, with_tuples

logger = logging.getLogger("bnnood")

_TRACED = 2
_PROBE_DRAWS = 4
_PROBE_TOLERANCE = 5e-3
"""Loose enough for another processor's rounding, relative to the output's length."""
_MEDIAN_OF = 256
_IF_HEADLESS = 'If it is an encoder with no head, give --no-head (layers={"logits": None}).'


class Probe(NamedTuple):
    """An input and the model's answer to it, by which that model is recognised later."""

    input: np.ndarray
    output: np.ndarray
    """All that the model says, with a row for each of a few fixed draws."""


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnModelSource(Source):
    kind = "own model"
    adapter: Adapter
    normalisation: Normalisation | None = None
    named: dict[str, Any] | None = None
    """The layers that the user chose."""
    layers: Layers | None = None
    """None until it is fitted, and in a version 1 file."""
    probe: Probe | None = None
    call: Call | None = None
    """None if the model takes one array."""
    runs_alone: bool = False

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        if options.model is None:
            return None
        named = checked_names(options.layers)
        adapter = adapt(options.model)
        stated = (options.image_size, options.mean, options.std)
        is_stated = any(value is not None for value in stated)
        if not is_stated and (several := choose_call(inputs, adapter)):
            return cls(call=several[0], conversion=several[1], adapter=adapter, named=named)
        inputs.require_one_array()
        are_pixels = inputs.array is None or (inputs.are_images and inputs.array.dtype == np.uint8)
        lacks_settings = (is_stated or are_pixels) and any(value is None for value in stated)
        processor = adapter.preprocessor() if lacks_settings else None
        if inputs.array is not None and not is_stated and processor is None:
            return cls(conversion=survey.for_own_model(inputs), adapter=adapter, named=named)
        conversion, scaling = normalisation.for_images(
            inputs, options, adapter.image_needs, processor
        )
        return cls(conversion=conversion, adapter=adapter, normalisation=scaling, named=named)

    def fit(self, data: TrainingData) -> Self:
        inputs = data.training["input"]
        chosen = replace(self, layers=self._choose_layers(inputs[:_TRACED], data.classes))
        chosen = replace(chosen, runs_alone=chosen._must_run_alone(inputs))
        # A median stands in for a real input, which does not belong in a saved file.
        example = np.median(inputs[:_MEDIAN_OF], axis=0).astype(inputs.dtype)
        output = chosen._draws_for(example)
        _require_finite(output)
        probe = Probe(example, _as_rows(output))
        if not _varies(probe.output):
            warn(
                "Every draw of this model is the same: it has no dropout or variational layer, or "
                "ignores its key. It is used as a deterministic encoder; p-values stay valid."
            )
        if output.logits is None:
            return replace(chosen, probe=probe)
        classes = name_logits(data.classes, output.logits.shape[-1], _IF_HEADLESS)
        fitted = replace(chosen, probe=probe, classes=classes)
        if data.classes is not None and len(classes) > len(data.classes):
            predicted = fitted.predicted_labels(inputs[:_MEDIAN_OF])
            given = data.classes[data.training["target"][:_MEDIAN_OF]]
            _check_agreement(predicted, given, len(classes))
        return fitted

    @cached_property
    def model(self) -> Model:
        model = self.adapter.model(self.layers)  # type: ignore[arg-type]
        if self.normalisation is not None:
            model = self.normalisation.before(model, self.adapter.image_needs.channels_first)
        if self.call is not None:
            model = self.call.before(model, self._layout)
        is_stochastic = self.probe is None or _varies(self.probe.output)
        return replace(model, stochastic=is_stochastic, runs_alone=self.runs_alone)

    @property
    def options(self) -> SourceOptions:
        return SourceOptions(model=self.adapter.given)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        assert self.probe is not None
        header = {
            "layers": self.layers and self.layers._asdict(),
            "normalisation": self.normalisation and self.normalisation._asdict(),
            "call": self.call and self.call._asdict(),
            "runs_alone": self.runs_alone,
            "model_file": self.adapter.path and places.alias_of(self.adapter.path),
        }
        return header, {"probe": self.probe._asdict()}

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        model = options.own_model(saved)
        layers = saved.header.get("layers")
        scaling = saved.header.get("normalisation")
        call = saved.header.get("call")
        probe = Probe(**saved.arrays["probe"])
        source = cls(
            adapter=adapt(model),
            normalisation=scaling and Normalisation(**with_tuples(scaling)),
            layers=layers and Layers(**with_tuples(layers)),
            probe=probe,
            call=call and Call(**with_tuples(call)),
            runs_alone=saved.header.get("runs_alone", False),
            **common,
        )
        is_comparable = layers is not None or not source.adapter.image_needs.channels_first
        if not (
            is_comparable and _nearly_equal(_as_rows(source._draws_for(probe.input)), probe.output)
        ):
            raise other_model(saved)
        return source

    @property
    def _layout(self) -> Layout:
        assert self.conversion.layout is not None
        return self.conversion.layout

    def _must_run_alone(self, inputs: np.ndarray) -> bool:
        if not self.model.is_foreign:  # JAX maps a model over its inputs, each a batch of one.
            return False
        examples = inputs[batch_dependence.example_rows(len(inputs))]
        is_unbounded: Any = examples.dtype.kind == "f"
        if self.call is not None:
            examples = self.call.of_one_length(examples, self._layout)
            is_unbounded = self._layout.is_float
        extreme = batch_dependence.extreme_among(examples, is_unbounded)
        run = partial(self.model.apply, np.zeros(2, np.uint32))
        return batch_dependence.must_run_alone(run, examples, extreme)

    def _choose_layers(self, batch: Any, classes: np.ndarray | None) -> Layers:
        if self.call is not None:
            batch = self.call.batch(batch, self._layout)
        if self.normalisation is not None:
            batch = self.normalisation(batch, self.adapter.image_needs.channels_first)
        named = self.named or {}
        trace = self.adapter.trace(batch, names_in(named))
        is_foreign = isinstance(self.adapter, ForeignAdapter)
        returned = [value for name, value in trace.values.items() if is_returned(name)]
        if len(returned) == 1 and returned[0].dtype.kind not in "biu":
            _require_rows(returned[0].shape, _TRACED if is_foreign else 1)
        layers = choose_layers(trace, named, None if classes is None else len(classes))
        layers = with_channel_axes(layers, trace) if is_foreign else layers
        if trace.layers:
            logger.info("Model: %s.", describe(layers))
        if layers.logits and classes is None and trace.layers and not named:
            logger.info(_IF_HEADLESS)
        return layers

    def _draws_for(self, example: np.ndarray) -> Output:
        (output,) = sample_chunks(self.model, fixed_keys(_PROBE_DRAWS), example[None])
        return output


def _check_agreement(predicted: Any, labels: np.ndarray, count: int) -> None:
    """An encoder's last dense layer looks like a head, until its outputs meet the labels."""
    agreement = np.mean(predicted == labels)
    if agreement < 1 / len(np.unique(labels)):
        warn(
            f"The model's {count} outputs are taken as logits, but the largest is the label for "
            f"only {agreement:.0%} of the inputs. {_IF_HEADLESS}"
        )


def _require_rows(shape: tuple[int, ...], count: int) -> None:
    if shape[:1] != (count,) or not math.prod(shape):
        raise BnnoodError(
            f"The model returned an array of shape {shape} for a batch of {count}. Expected a row "
            "of logits, or an embedding, for each input."
        )


def _require_finite(output: Output) -> None:
    for part, value in output._asdict().items():
        if value is not None and not np.isfinite(value).all():
            raise BnnoodError(
                f"The model returned NaN or infinity in its {part} for an ordinary input. Expected "
                "finite numbers: check its weights, and how the inputs are scaled."
            )


def _as_rows(output: Output) -> np.ndarray:
    return np.concatenate([leaf[0] for leaf in jax.tree.leaves(output)], axis=-1)


def _varies(draws: np.ndarray) -> bool:
    return bool(np.ptp(draws, axis=0).any())


def _nearly_equal(found: np.ndarray, saved: np.ndarray) -> bool:
    if found.shape != saved.shape:
        return False
    return bool(np.linalg.norm(found - saved) <= _PROBE_TOLERANCE * np.linalg.norm(saved))
