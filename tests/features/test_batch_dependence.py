import warnings

import numpy as np
import pytest

from bnnood import BnnoodError
from bnnood.features.batch_dependence import extreme_among, must_run_alone

EXAMPLES = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)


def only_one(batch):
    if len(batch) > 1:
        raise BnnoodError("It takes one.")
    return batch


MODELS = {
    "independent": (False, np.tanh),
    "constant": (False, np.ones_like),
    "rounding that changes with the size": (False, lambda x: x * (1 + 1e-6 * len(x))),
    "overflow in the extreme input alone": (False, lambda x: np.where(abs(x) > 50, np.nan, x)),
    "batch statistics": (True, lambda x: x - x.mean(axis=0)),
    "a slight pull, under a large offset": (True, lambda x: 100 + x + 1e-3 * x.mean(axis=0)),
    "only an extreme input matters": (True, lambda x: x / max(10, abs(x).max())),
    "only one size of batch matters": (True, lambda x: x[::-1] if len(x) == 64 else x),
    "no batches at all": (True, only_one),
}


@pytest.mark.parametrize("name", MODELS)
def test_any_effect_of_the_batch_is_found_and_announced(name):
    expected, model = MODELS[name]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert must_run_alone(model, EXAMPLES, extreme_among(EXAMPLES, True)) == expected
    assert len(said) == expected
