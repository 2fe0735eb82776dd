"""The table of detection methods."""

from bnnood.ood.contract import Method
from bnnood.ood.methods import (
    arht_paper,
    confidence,
    default,
    ensemble,
    evidential,
    kendall_gal,
    knn,
    mahalanobis,
    mc_dropout,
    postnet,
    prior_network,
    vim,
)

METHODS: dict[str, Method] = {
    "default": default.METHOD,
    "arht-paper": arht_paper.METHOD,
    "entropy": confidence.ENTROPY,
    "max-probability": confidence.MAX_PROBABILITY,
    "mutual-information": confidence.MUTUAL_INFORMATION,
    "energy": confidence.ENERGY,
    "mahalanobis": mahalanobis.METHOD,
    "relative-mahalanobis": mahalanobis.RELATIVE,
    "knn": knn.METHOD,
    "vim": vim.METHOD,
    "ensemble": ensemble.METHOD,
    "mc-dropout": mc_dropout.METHOD,
    "kendall-gal": kendall_gal.METHOD,
    "evidential": evidential.METHOD,
    "prior-network": prior_network.METHOD,
    "postnet": postnet.METHOD,
}
