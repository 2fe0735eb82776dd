"""Pure statistics: pooled covariance, ARHT and conformal p-values. See docs/building-blocks.md."""

from bnnood.stats.arht import arht_statistic
from bnnood.stats.conformal import conformal_p_values
from bnnood.stats.moments import pooled_covariance

__all__ = ["arht_statistic", "conformal_p_values", "pooled_covariance"]
