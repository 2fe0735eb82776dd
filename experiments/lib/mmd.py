"""The kernel two-sample test of Gretton et al. (JMLR 2012), as a rival of `Result.shift`."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

_PERMUTATIONS = 499


class MmdTest:
    """With a Gaussian kernel as wide as the reference's median distance."""

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = reference
        self.squared_width = np.median(pdist(reference, "sqeuclidean"))
        self.own_kernel = self._kernel(reference, reference)

    def p_value(self, batch: np.ndarray) -> float:
        across = self._kernel(self.reference, batch)
        kernel = np.block([[self.own_kernel, across], [across.T, self._kernel(batch, batch)]])
        np.fill_diagonal(kernel, 0)
        row_sums = kernel.sum(axis=1, dtype=np.float64)
        count = len(batch)
        others = len(self.reference)

        def unbiased(members: np.ndarray) -> float:
            within = kernel[np.ix_(members, members)].sum(dtype=np.float64)
            between = row_sums[members].sum() - within
            rest = row_sums.sum() - within - 2 * between
            sides = within / (count * (count - 1)) + rest / (others * (others - 1))
            return sides - 2 * between / (count * others)

        rng = np.random.default_rng(0)
        shuffled = [unbiased(rng.choice(len(kernel), count, False)) for _ in range(_PERMUTATIONS)]
        reached = np.sum(np.array(shuffled) >= unbiased(np.arange(others, len(kernel))))
        return float((1 + reached) / (1 + _PERMUTATIONS))

    def _kernel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(first, second, "sqeuclidean") / self.squared_width).astype(np.float32)
