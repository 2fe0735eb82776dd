"""A classifier of a table's rows: scikit-learn's own, or one that was converted to ONNX."""

import copy
import os
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.features.adapters.onnx_file import inputs_of, new_session, read_model
from bnnood.runtime.errors import BnnoodError, import_extra

_LEAST_PROBABILITY = 1e-6
"""A forest gives exact zeros."""
_SLACK = 1e-4
_ML_DOMAIN = "ai.onnx.ml"
_NO_CLASSES = "It has no embedding to read either, so fit on the table without it."


class TabularClassifier(ABC):
    given: Any
    """What `model=` must be to make it again."""
    path: str | None = None
    columns: list[str] | None = None
    """Those that it takes by name. With None, it takes the features in their order."""
    classes: np.ndarray | None = None

    @abstractmethod
    def logits(self, frame: Any) -> np.ndarray: ...

    def column_for(self, name: str, frame: Any) -> Any:
        """None if the frame has none."""
        return name if name in frame.columns else None


class SklearnClassifier(TabularClassifier):
    def __init__(self, estimator: Any) -> None:
        from sklearn.base import is_classifier
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        name = type(estimator).__name__
        has_scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
        if not (is_classifier(estimator) and has_scores):
            raise BnnoodError(f"This {name} gives no probabilities of classes. {_NO_CLASSES}")
        try:
            check_is_fitted(estimator)
        except NotFittedError as error:
            raise BnnoodError(f"This {name} is not fitted. Fit it first.") from error
        if isinstance(estimator.classes_, list):
            raise BnnoodError(f"This {name} has several outputs. Pass a classifier with one.")
        self.given = copy.deepcopy(estimator)  # The user may fit theirs again.
        self.classes = np.array(estimator.classes_.tolist())
        names = getattr(estimator, "feature_names_in_", None)
        self.columns = None if names is None else list(names)

    def logits(self, frame: Any) -> np.ndarray:
        rows = frame if self.columns else frame.to_numpy()
        if hasattr(self.given, "predict_proba"):
            return _as_logits(self.given.predict_proba(rows))
        margins = self.given.decision_function(rows)
        return np.c_[np.zeros(len(margins)), margins] if margins.ndim == 1 else margins


class OnnxClassifier(TabularClassifier):
    """Its outputs are a label and the probabilities, perhaps as a `ZipMap`'s dictionaries."""

    def __init__(self, model: Any, path: str) -> None:
        self.given = self.path = path
        self.inputs = inputs_of(model.graph, path)
        self.columns = list(self.inputs) if len(self.inputs) > 1 else None
        self.classes = _class_labels(model.graph)
        zipped = {x.output[0]: x.input[0] for x in model.graph.node if x.op_type == "ZipMap"}
        last = model.graph.output[-1].name
        self.output = zipped.get(last, last)
        self.session = new_session(model, path, self.output)

    def column_for(self, name: str, frame: Any) -> Any:
        """A converter puts underscores for the signs and spaces in a name."""
        if name in frame.columns:
            return name
        return next((x for x in frame.columns if _letters(x) == _letters(name)), None)

    def logits(self, frame: Any) -> np.ndarray:
        parts = [frame.iloc[:, [x]] for x in range(len(self.inputs))] if self.columns else [frame]
        feed = {}
        for (name, declared), part in zip(self.inputs.items(), parts, strict=True):
            is_text = declared.dtype == object
            rows = part.astype(object).fillna("").astype(str) if is_text else part
            feed[name] = rows.to_numpy(declared.dtype)
            feed[name] = feed[name].ravel() if len(declared.shape) == 1 else feed[name]
        (scores,) = self.session.run([self.output], feed)
        # A support vector machine gives margins under the same name.
        are_probabilities = (scores.min(axis=1) > -_SLACK) & (abs(scores.sum(axis=1) - 1) < _SLACK)
        return np.where(are_probabilities[:, None], _as_logits(scores), scores)


def as_classifier(model: Any) -> TabularClassifier | None:
    """None for a network."""
    if hasattr(model, "fit") and hasattr(model, "get_params"):
        return SklearnClassifier(model)
    if not isinstance(model, str | os.PathLike):
        return None
    path = Path(model).expanduser().absolute()
    proto = read_model(path)
    operators = [node.op_type for node in proto.graph.node if node.domain == _ML_DOMAIN]
    if any(name.endswith("Regressor") for name in operators):
        raise BnnoodError(f"{model} is a regressor. {_NO_CLASSES}")
    if operators and len(proto.graph.output) > 1:
        return OnnxClassifier(proto, str(path))
    return None


def _class_labels(graph: Any) -> np.ndarray | None:
    onnx = import_extra("onnx", "onnx")
    listings = [
        onnx.helper.get_attribute_value(attribute)
        for node in graph.node
        for attribute in node.attribute
        if attribute.name.startswith("classlabels_")
    ]
    # Where no operator lists them, the converter looks the label up in this array.
    arrays = [onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name == "classes"]
    listings = [array.ravel().tolist() for array in arrays] or listings
    if not listings:
        return None
    return np.array([x.decode() if isinstance(x, bytes) else x for x in listings[-1]])


def _letters(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name))


def _as_logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
