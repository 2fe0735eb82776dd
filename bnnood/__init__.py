"""Know when not to trust a model or a label. See docs/reference.md for what is supported."""

from typing import TYPE_CHECKING

from bnnood.runtime.errors import BnnoodError, BnnoodWarning
from bnnood.runtime.exports import lazy_exports

if TYPE_CHECKING:
    from bnnood import eeg, nn, sklearn, stats, training
    from bnnood.auditing.run import Audit, audit
    from bnnood.monitoring.monitor import Monitor
    from bnnood.nn.sampler import Output
    from bnnood.noisy.bundl import bundl_loss, bundl_multiclass_loss, bundl_uncertainty
    from bnnood.noisy.own_model import train_bundl
    from bnnood.ood.detector import Detector, load
    from bnnood.ood.evaluation import evaluate
    from bnnood.ood.fitting.fit import fit
    from bnnood.ood.report.html import write_report
    from bnnood.ood.scoring.result import Result
    from bnnood.stats.flags import flag
    from bnnood.stats.two_sample import arht_test

__all__ = [
    "Audit",
    "BnnoodError",
    "BnnoodWarning",
    "Detector",
    "Monitor",
    "Output",
    "Result",
    "arht_test",
    "audit",
    "bundl_loss",
    "bundl_multiclass_loss",
    "bundl_uncertainty",
    "eeg",
    "evaluate",
    "fit",
    "flag",
    "load",
    "nn",
    "sklearn",
    "stats",
    "train_bundl",
    "training",
    "write_report",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Audit": "auditing.run",
        "Detector": "ood.detector",
        "Monitor": "monitoring.monitor",
        "Output": "nn.sampler",
        "Result": "ood.scoring.result",
        "arht_test": "stats.two_sample",
        "audit": "auditing.run",
        "bundl_loss": "noisy.bundl",
        "bundl_multiclass_loss": "noisy.bundl",
        "bundl_uncertainty": "noisy.bundl",
        "eeg": "eeg",
        "evaluate": "ood.evaluation",
        "fit": "ood.fitting.fit",
        "flag": "stats.flags",
        "load": "ood.detector",
        "nn": "nn",
        "sklearn": "sklearn",
        "stats": "stats",
        "train_bundl": "noisy.own_model",
        "training": "training",
        "write_report": "ood.report.html",
    },
)


def __dir__() -> list[str]:
    return sorted(__all__)
