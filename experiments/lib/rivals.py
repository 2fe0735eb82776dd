"""The simplest detectors, in NumPy and scikit-learn. They share no code with the default."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize

from experiments.lib.decisions import Scores

_FOLDS = 10
_PROBE_STRENGTHS = (10, 100, 1000)
_PATCH_BANK = 10_000
_WORST_SHARE = 0.01


def nearest_neighbour(fitted: np.ndarray, *tested: np.ndarray) -> Scores:
    """The cosine distance to the nearest fitted embedding."""
    return _neighbour_distances(NearestNeighbors(n_neighbors=1, metric="cosine"), fitted, tested)


def standardised_neighbours(fitted: np.ndarray, *tested: np.ndarray) -> Scores:
    """The distance to the fifth neighbour, with every column standardised."""
    scaled = StandardScaler().fit(fitted).transform
    search = NearestNeighbors(n_neighbors=5)
    return _neighbour_distances(search, scaled(fitted), tuple(map(scaled, tested)))


def ratio_of_distances(fitted: np.ndarray, known: np.ndarray, *tested: np.ndarray) -> Scores:
    """d / (d + k): d as in `standardised_neighbours`, and k from the nearest two known outliers."""
    scaled = StandardScaler().fit(fitted).transform
    search = NearestNeighbors(n_neighbors=min(2, len(known))).fit(scaled(known))
    from_known = (search.kneighbors(scaled(rows))[0].mean(axis=1) for rows in (fitted, *tested))
    pairs = zip(standardised_neighbours(fitted, *tested), from_known, strict=True)
    return Scores(*(d / np.maximum(d + k, 1e-12) for d, k in pairs))


def neighbours_in_time(
    fitted: np.ndarray, tested: np.ndarray, blocks: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """`standardised_neighbours`' calibration scores, each without its block, and its new scores."""
    calibration, scores, _ = standardised_neighbours(fitted, tested, tested[:1])
    for kept, held_out in KFold(blocks).split(fitted) if blocks else ():
        found = standardised_neighbours(fitted[kept], fitted[held_out], tested[:1])
        calibration[held_out] = found.ordinary
    return calibration, scores


def mahalanobis(fitted: np.ndarray, labels: np.ndarray, *tested: np.ndarray) -> Scores:
    """To the nearest class, on embeddings of unit length, with Ledoit and Wolf's shrinkage."""
    fitted = normalize(fitted)

    def distances(rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        classes, member_of = np.unique(labels[rows], return_inverse=True)
        means = np.stack([fitted[rows][labels[rows] == name].mean(axis=0) for name in classes])
        covariance = LedoitWolf(assume_centered=True).fit(fitted[rows] - means[member_of])
        root = np.linalg.cholesky(covariance.precision_)
        return cdist(queries @ root, means @ root, "sqeuclidean").min(axis=1)

    calibration = np.empty(len(fitted))
    for kept, held_out in KFold(_FOLDS, shuffle=True, random_state=0).split(fitted):
        calibration[held_out] = distances(kept, fitted[held_out])
    every = np.arange(len(fitted))
    return Scores(calibration, *(distances(every, normalize(rows)) for rows in tested))


def linear_probe(fitted: np.ndarray, labels: np.ndarray, *tested: np.ndarray) -> Scores:
    """Less the highest probability, under the penalty that best predicts held-out labels."""
    folds = KFold(5, shuffle=True, random_state=0)
    own = np.arange(len(labels)), np.unique(labels, return_inverse=True)[1]
    models = [LogisticRegression(C=strength, max_iter=300) for strength in _PROBE_STRENGTHS]
    tried = [cross_val_predict(x, fitted, labels, cv=folds, method="predict_proba") for x in models]
    best = int(np.argmax([np.log(held_out[own] + 1e-6).mean() for held_out in tried]))
    predict = models[best].fit(fitted, labels).predict_proba
    return Scores(*(-x.max(axis=1) for x in (tried[best], *map(predict, tested))))


def isolation_forest(fitted: np.ndarray, *tested: np.ndarray, seed: int) -> Scores:
    forest = IsolationForest(random_state=seed)
    calibration = np.empty(len(fitted))
    for kept, held_out in KFold(_FOLDS, shuffle=True, random_state=seed).split(fitted):
        calibration[held_out] = -forest.fit(fitted[kept]).score_samples(fitted[held_out])
    forest.fit(fitted)
    return Scores(calibration, *(-forest.score_samples(rows) for rows in tested))


class PatchNeighbours:
    """AnomalyDINO, on `(images, patches, width)`.

    The score is the mean cosine distance of an image's worst 1% of patches from a random bank.
    """

    def __init__(self, fitted: np.ndarray, seed: int) -> None:
        images, per_image, width = fitted.shape
        chosen = np.random.default_rng(seed).permutation(images * per_image)[:_PATCH_BANK]
        self.fitted = fitted
        self.bank = fitted.reshape(-1, width)[chosen].astype(np.float32)
        self.donors = chosen // per_image
        self.worst = max(1, round(_WORST_SHARE * per_image))

    def scores(self, *tested: np.ndarray) -> Scores:
        calibration = [self._score(image, row) for row, image in enumerate(self.fitted)]
        others = ([self._score(image, -1) for image in group] for group in tested)
        return Scores(*map(np.array, (calibration, *others)))

    def distances(self, patches: np.ndarray, own: int = -1, size: int = _PATCH_BANK) -> np.ndarray:
        """From the first `size` of the bank, less the patches of the fitted image `own`."""
        similarity = self.bank[:size] @ patches.astype(np.float32).T
        similarity[self.donors[:size] == own] = -1
        return 1 - similarity.max(axis=0)

    def _score(self, image: np.ndarray, own: int) -> float:
        """A part of the bank gives upper bounds, so few patches need to meet all of it."""
        bounds = self.distances(image, own, _PATCH_BANK // 10)
        worst = np.zeros(self.worst)
        for rows in np.array_split(np.argsort(-bounds), max(1, len(image) // 32)):
            if bounds[rows[0]] <= worst[0]:
                break
            worst = np.sort(np.r_[worst, self.distances(image[rows], own)])[-self.worst :]
        return float(worst.mean())


def _neighbour_distances(
    search: NearestNeighbors, fitted: np.ndarray, tested: tuple[np.ndarray, ...]
) -> Scores:
    search.fit(fitted)
    # Asked about no rows, it answers for each fitted row without that row.
    return Scores(*(search.kneighbors(rows)[0][:, -1] for rows in (None, *tested)))
