"""The whole job on scikit-learn's handwritten digits, with 7, 8 and 9 held out as outliers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from bnnood.ood.fitting.fit import fit
from bnnood.ood.scoring.result import Result
from bnnood.report.figures import gallery, save_figure
from bnnood.stats.error_rates import over_fits, realised_rates
from bnnood.stats.flags import Rule
from bnnood.stats.metrics import auroc

FIRST_UNSEEN = 7
LEVEL = 0.1
FITS = 5
_TESTED = 240
_SHOWN_OUTLIERS = 160
_OUTLIER_SHARE = 0.4
_PROMISES = (
    # A title, the rule, and the size of a batch.
    ("false discovery, batches of 200", Rule("fdr", LEVEL, "bh"), 200),
    ("family-wise, batches of 10", Rule("fwer", LEVEL, "holm"), 10),
    ("per input", Rule("alpha", LEVEL, "each"), 200),
)


class Trial(NamedTuple):
    """One detector's results on digits that it was not fitted on."""

    ordinary: Result
    outliers: Result
    ordinary_images: np.ndarray
    outlier_images: np.ndarray
    accuracy: float


def run_demo(out: Path, epochs: int = 15) -> None:
    print(f"Fitting on handwritten digits from 0 to {FIRST_UNSEEN - 1}.")
    first = _run_trial(0, epochs)
    print(f"\nAccuracy on {_TESTED} new digits: {first.accuracy:.1%}")
    separation = auroc(first.ordinary.score, first.outliers.score)
    print(f"AUROC against {len(first.outliers.score)} sevens, eights and nines: {separation:.1%}")
    _show_flags(first, out / "flagged.png")
    print(f"\nTo check the promised error rates, fitting {FITS - 1} more times on other splits.")
    _print_error_rates([first, *(_run_trial(seed, epochs) for seed in range(1, FITS))])
    print(f"\nThe flagged digits are in {out / 'flagged.png'}")


def _run_trial(seed: int, epochs: int) -> Trial:
    digits = load_digits()
    order = np.random.RandomState(seed).permutation(len(digits.target))
    images = digits.images[order] / 16
    labels = digits.target[order]
    tested, fitted = np.split(np.flatnonzero(labels < FIRST_UNSEEN), [_TESTED])
    unseen = images[labels >= FIRST_UNSEEN]
    detector = fit(images[fitted], labels[fitted], epochs=epochs, seed=seed)
    ordinary = detector.score(images[tested])
    accuracy = float(np.mean(ordinary.prediction == labels[tested]))
    return Trial(ordinary, detector.score(unseen), images[tested], unseen, accuracy)


def _show_flags(trial: Trial, path: Path) -> None:
    false_alarms = trial.ordinary.flag(alpha=LEVEL)
    caught = trial.outliers.flag(alpha=LEVEL)[:_SHOWN_OUTLIERS]
    outlier_images = trial.outlier_images[:_SHOWN_OUTLIERS]
    print(
        f"\nA per-input rate of {LEVEL:.0%} flags {caught.sum()} of {len(caught)} unfamiliar "
        f"digits, and {false_alarms.sum()} of {len(false_alarms)} ordinary ones."
    )
    panels = {
        "Flagged, and unfamiliar": outlier_images[caught],
        "Flagged, but ordinary (false alarms)": trial.ordinary_images[false_alarms],
        "Not flagged, but unfamiliar (missed)": outlier_images[~caught],
        "Not flagged, and ordinary": trial.ordinary_images[~false_alarms],
    }
    figure = gallery({f"{title}: {len(images)}": images for title, images in panels.items()})
    figure.suptitle(f"Fitted on digits 0 to {FIRST_UNSEEN - 1}; per-input rate {LEVEL:.0%}")
    save_figure(figure, path)


def _print_error_rates(trials: list[Trial]) -> None:
    print(f"\nOver {len(trials)} fits, on fresh digits with {_OUTLIER_SHARE:.0%} outliers:")
    print(f"  {'error rate':34}{'promised':>9}{'realised':>17}{'outliers caught':>17}")
    for title, rule, batch_size in _PROMISES:
        rates = [
            realised_rates(
                trial.ordinary.p_value,
                trial.outliers.p_value,
                len(trial.ordinary.calibration_scores),
                rule,
                batch_size=batch_size,
                outlier_share=_OUTLIER_SHARE,
            )
            for trial in trials
        ]
        realised = over_fits([getattr(one, rule.rate) for one in rates])
        shown = f"{realised.mean:.1%} +- {realised.error:.1%}"
        power = np.mean([one.power for one in rates])
        verdict = "  ABOVE THE PROMISE" if realised.exceeds(LEVEL) else ""
        print(f"  {title:34}{LEVEL:>9.1%}{shown:>17}{power:>17.1%}{verdict}")
    print("The promise is about the mean over many fits; +- is the standard error of these few.")
