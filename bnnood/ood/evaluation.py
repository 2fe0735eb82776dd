"""Can a detector be trusted? Its decisions on the user's own ordinary inputs and known outliers."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.stats import betabinom

from bnnood.ood.detector import Detector, score_ordinary
from bnnood.ood.scoring.evidence import assigned_classes
from bnnood.ood.scoring.repeats import without_fitted
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.randomness import pinned_settings
from bnnood.stats.flags import apply_rule, make_rule
from bnnood.stats.metrics import Estimate, auroc_of, share_of

_SURPRISING = 0.025
_REUSED_SHARE = 0.5


@dataclass(frozen=True)
class Evaluation:
    """Each estimate has a `value`, and the `low` and `high` ends of its 95% interval."""

    auroc: Estimate
    """The chance that an outlier scores above an ordinary input. A useless detector has 0.5."""
    caught: Estimate
    """The share of the outliers that is flagged. A useless detector catches `alpha` of them."""
    false_alarms: Estimate
    """The share of the ordinary inputs that is flagged."""
    alpha: float
    ordinary_count: int
    outlier_count: int
    verdict: str

    def __str__(self) -> str:
        return "\n".join(
            [
                f"On {self.ordinary_count:,} ordinary inputs and {self.outlier_count:,} outliers, "
                f"at a per-input rate of {100 * self.alpha:g}%:",
                f"  AUROC         {self.auroc}; chance is 50%",
                f"  caught        {self.caught}",
                f"  false alarms  {self.false_alarms}",
                self.verdict,
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self).items()
        return {name: x._asdict() if isinstance(x, Estimate) else x for name, x in fields}


@pinned_settings()
def evaluate(
    detector: Detector,
    ordinary: Any,
    outliers: Any,
    *,
    alpha: float = 0.05,
    skip_unreadable: bool = False,
    encoding: str | None = None,
) -> Evaluation:
    """Measure a detector on inputs whose truth you know. Printing the result gives a summary.

    Args:
        detector: From `fit` or `load`.
        ordinary: Inputs that should pass, and that were used neither to fit nor to calibrate.
        outliers: Inputs that should be flagged. Both may have any form that `score` takes.
        alpha: Each ordinary input's chance of a flag.
        skip_unreadable: Warn about a broken image file and go on, instead of stopping.
        encoding: Of tables in text files, such as "cp1252". The default is UTF-8.
    """
    if not isinstance(detector, Detector):
        raise BnnoodError("Give a detector, from bnnood.fit or bnnood.load.")
    rule = make_rule(None, None, alpha, None)
    usual, prints = score_ordinary(detector, ordinary, skip_unreadable, "Scoring", encoding)
    usual = without_fitted(detector.state, detector.reference_index, usual, prints)
    _check_not_calibration(usual.score, detector.calibration_scores)
    strata = assigned_classes(detector.reference_index, usual)
    p_values = detector.calibration.ranks(usual.score, strata, usual.unseen >= 0).p_value
    unusual = detector.score(outliers, skip_unreadable=skip_unreadable, encoding=encoding)

    size = len(detector.calibration_scores)
    false_flags = apply_rule(rule, p_values, size)
    auroc = auroc_of(usual.score, unusual.score)
    caught = share_of(apply_rule(rule, unusual.p_value, size))
    false_alarms = share_of(false_flags)
    verdict = f"{_on_rate(false_flags, alpha, size)} {_on_power(auroc, caught, false_alarms)}"
    counts = len(usual.score), len(unusual.score)
    return Evaluation(auroc, caught, false_alarms, rule.level, *counts, verdict)


def _check_not_calibration(scores: np.ndarray, calibration_scores: np.ndarray) -> None:
    is_continuous = len(np.unique(calibration_scores)) > 0.9 * len(calibration_scores)
    if is_continuous and np.isin(scores, calibration_scores).mean() > _REUSED_SHARE:
        warn(
            "These ordinary inputs calibrated the detector, so their false alarms are right by "
            "construction. Evaluate on new ones."
        )


def _on_rate(false_flags: np.ndarray, alpha: float, size: int) -> str:
    """One calibration set has a rate of its own, which follows a beta law about the level."""
    reachable = int(alpha * (size + 1) + 1e-9)
    if not reachable:
        return f"With {size:,} calibration inputs, nothing can be flagged at this rate."
    law = betabinom(len(false_flags), reachable, size + 1 - reachable)
    if law.sf(false_flags.sum() - 1) < _SURPRISING:
        return (
            "There are more false alarms than promised: these ordinary inputs are unlike the "
            "calibration inputs. Recalibrate on inputs like these."
        )
    return "The false alarms are consistent with the promise."


def _on_power(auroc: Estimate, caught: Estimate, false_alarms: Estimate) -> str:
    if auroc.low <= 0.5:
        return "There is no clear sign that it tells these outliers from ordinary inputs."
    if caught.low <= false_alarms.high:
        return "It ranks these outliers above ordinary inputs, but flags few of them."
    return f"Expect it to miss {1 - caught.high:.0%} to {1 - caught.low:.0%} of such outliers."
