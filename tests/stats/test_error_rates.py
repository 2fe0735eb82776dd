import numpy as np
import pytest

from bnnood.stats import conformal_p_values
from bnnood.stats.error_rates import batch_rates, over_fits, realised_rates
from bnnood.stats.flags import Rule

RULES = [
    ("fdr", "bh", 200),
    ("fdr", "by", 200),
    ("fdr", "storey", 200),
    ("fwer", "holm", 10),
    ("alpha", "each", 200),
]


def rates_of_fits(rule, batch_size, share, calibration_shift=0.0, fits=40):
    """Each fit has new calibration scores, and new ordinary and unfamiliar ones."""
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(fits):
        calibration = rng.normal(calibration_shift, size=2000)
        ordinary = conformal_p_values(rng.normal(size=500), calibration)
        outliers = conformal_p_values(rng.normal(4, size=100), calibration)
        options = {"batch_size": batch_size, "outlier_share": share, "batches": 20}
        rates.append(realised_rates(ordinary, outliers, 2000, rule, **options))
    return rates


@pytest.mark.parametrize("level", [0.05, 0.1])
@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize(("rate", "procedure", "size"), RULES)
def test_error_rates_hold(level, share, rate, procedure, size):
    rates = rates_of_fits(Rule(rate, level, procedure), size, share)
    assert not over_fits([getattr(one, rate) for one in rates]).exceeds(level)
    assert share == 0 or np.mean([one.power for one in rates]) > 0.7


@pytest.mark.parametrize(("rate", "procedure", "size"), RULES)
def test_a_miscalibrated_detector_fails_the_check(rate, procedure, size):
    rates = rates_of_fits(Rule(rate, 0.05, procedure), size, 0.2, calibration_shift=-2, fits=5)
    assert over_fits([getattr(one, rate) for one in rates]).exceeds(0.05)


def test_the_realised_rate_is_the_true_one_however_wrong():
    rates = rates_of_fits(Rule("alpha", 0.05, "each"), 200, 0.2, calibration_shift=-2)
    # P(Z > 1.645 - 2).
    assert np.mean([one.alpha for one in rates]) == pytest.approx(0.639, abs=0.02)


def test_a_batchs_rates_count_each_kind_of_error():
    flags, outliers = np.array([[1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1, 0, 0]], bool)
    assert batch_rates(flags, outliers) == (1 / 4, 1, 1 / 3, 3 / 5)
