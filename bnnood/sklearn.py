"""The detector as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.validation import check_is_fitted, validate_data

from bnnood.data.tables.frames import is_frame
from bnnood.ood.fitting.fit import fit
from bnnood.stats.flags import make_rule, require_reach

__all__ = ["OutlierDetector"]

_FOLDS = 5


class OutlierDetector(OutlierMixin, BaseEstimator):
    """Learns from ordinary rows, and predicts 1 for a new row like them and -1 for an outlier.

    A frame keeps its categories and gaps. A row that was fitted on is judged with itself left out.

    Args:
        alpha: Each ordinary row's chance of being called an outlier.
        method: As in `bnnood.fit`. It must be one that needs no labels.
        random_state: Fixes the folds.

    Attributes:
        detector_: The `bnnood.Detector`, for p-values, reasons and saving.
        offset_: The least `score_samples` that is not an outlier's.
    """

    def __init__(self, alpha: float = 0.05, method: str = "default", random_state: Any = 0) -> None:
        self.alpha = alpha
        self.method = method
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored."""
        rule = make_rule(None, None, self.alpha, None)
        rows = self._checked(X, reset=True)
        self.detector_ = fit(
            rows, False, method=self.method, seed=self._seed(), columns=_all_columns(rows)
        )
        ordinary = np.sort(self.detector_.calibration_scores)
        # A p-value is at most alpha if fewer than this many calibration scores reach the score.
        reachable = int(rule.level * (len(ordinary) + 1) + 1e-9)
        require_reach(rule, np.ones(1), len(ordinary))
        self.offset_ = -ordinary[-reachable]
        self._held_out = self._held_out_scores(rows)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        if self.method != "default":  # Only that one judges every fitted row by the others.
            folds = KFold(_FOLDS, shuffle=True, random_state=self._seed())
            self.fit(X)
            return cross_val_predict(clone(self), X, cv=folds)
        self.fit(X)
        return np.where(-self._held_out.to_numpy() < self.offset_, -1, 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Higher is more ordinary, as everywhere in scikit-learn."""
        check_is_fitted(self)
        rows = self._checked(X, reset=False)
        scores = self.detector_.score(rows).score
        if self.detector_.reference_index.fingerprints is None:  # Equal rows are then chance.
            return -scores
        distinct = self._held_out[~self._held_out.index.duplicated()]
        held_out = distinct.reindex(_hashes(rows)).to_numpy()
        return -np.where(np.isnan(held_out), scores, held_out)

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _held_out_scores(self, rows: Any) -> pandas.Series:
        """By the hash of each fitted row."""
        calibration = self.detector_.calibration
        if not calibration.is_cross_fitted:
            return pandas.Series(dtype=float)
        scores = np.empty(len(rows))
        scores[np.delete(np.arange(len(rows)), calibration.set_aside)] = calibration.scores
        if len(calibration.set_aside):  # They are not in the reference.
            strangers = rows.take(calibration.set_aside, axis=0)
            scores[calibration.set_aside] = self.detector_.score(strangers).score
        return pandas.Series(scores, _hashes(rows))

    def _checked(self, X: Any, reset: bool) -> Any:
        if not is_frame(X):
            fewest = 2 if reset else 1
            return validate_data(
                self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=fewest
            )
        fitted_names = getattr(self, "feature_names_in_", None)
        if not reset and fitted_names is not None and sorted(fitted_names) == sorted(map(str, X)):
            X = X[fitted_names]
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _seed(self) -> Any:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return (self.random_state or np.random.RandomState()).randint(2**31 - 1)
        return self.random_state


def _all_columns(rows: Any) -> dict[Any, str]:
    """In scikit-learn, whatever is in X is a feature."""
    if not is_frame(rows):
        return dict.fromkeys(range(rows.shape[1]), "feature")
    return {name: "category" if x == "category" else "feature" for name, x in rows.dtypes.items()}


def _hashes(rows: Any) -> np.ndarray:
    return pandas.util.hash_pandas_object(pandas.DataFrame(rows), index=False).to_numpy()
