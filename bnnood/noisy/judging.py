"""What each input's class probably is, by models that never saw its label or its group's."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import entr, log_softmax, softmax

from bnnood.nn.layers import Params
from bnnood.noisy import opinions, transitions
from bnnood.noisy.classifier import Classifier, sample_outputs
from bnnood.noisy.objectives import class_cross_entropy
from bnnood.noisy.opinions import fit_blend
from bnnood.runtime.progress import progress_bar
from bnnood.training.objective import Batch
from bnnood.training.schedule import Schedule, train_on_schedule

FEWEST_MEMBERS = 5
FEWEST_GROUPS = 3
"""A class with fewer of either cannot be learned without the input that is to be judged."""
LEAST_SKILL = 0.15
_CLUSTERS_SLACK = 0.01
_MOST_RAW_COLUMNS = 512
JUDGING_DRAWS = 8
_PATIENCE = 3

Learner = Callable[[jax.Array, Batch, Batch, np.ndarray], np.ndarray]
"""`(key, training data, validation data, held-out inputs)` to draws of those inputs' logits,
`(rows, draws, classes)`."""


class Judgement(NamedTuple):
    """Each array has a row for each input."""

    beliefs: np.ndarray
    """The probability of each class, given the input and its label."""
    uncertainty: np.ndarray
    """The mean entropy of the draws in bits, up to 1. The label has no part in it."""
    is_judged: np.ndarray
    """Otherwise the label is missing, or its class is too small and is taken on trust."""
    likeliest: np.ndarray
    """Among the judged classes, whatever the label says. It is -1 if none is judged."""
    skill: float
    """How far the labels can be predicted: their balanced accuracy, from 0 for chance to 1."""

    def doubt(self, targets: np.ndarray) -> np.ndarray:
        """The probability that each label is wrong."""
        others = np.arange(self.beliefs.shape[1]) != targets[:, None]
        return np.sum(self.beliefs, axis=1, where=others, dtype=np.float64).clip(0, 1)


def as_points(inputs: np.ndarray) -> np.ndarray:
    """Any inputs as standardised rows. If their distances mean nothing, they get no weight."""
    flat = inputs.reshape(len(inputs), -1)
    columns = np.random.RandomState(0).permutation(flat.shape[1])[:_MOST_RAW_COLUMNS]
    points = flat[:, columns].astype(np.float32)
    spread = points.std(axis=0)
    return (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)


def learner_of(classifier: Classifier, params: Params, schedule: Schedule) -> Learner:
    """Cross-entropy, stopped as soon as held-out labels are no better predicted."""
    stopped_early = schedule._replace(one_cycle=False, patience=_PATIENCE)

    def learn(key: jax.Array, data: Batch, validation: Batch, held_out: np.ndarray) -> np.ndarray:
        objective = class_cross_entropy(classifier)
        trained = train_on_schedule(key, objective, params, data, validation, stopped_early)
        return sample_outputs(classifier, trained.params, held_out, JUDGING_DRAWS).logits

    return learn


def judge_labels(
    key: jax.Array,
    learner: Learner,
    inputs: np.ndarray,
    points: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    classes: int,
    fold_count: int,
) -> Judgement:
    """The learner takes `inputs`, and `points` has a row for each. No label is a target of -1."""
    judged = _judged_classes(targets, groups, classes)
    is_judged = np.isin(targets, judged)
    beliefs = (targets[:, None] == np.arange(classes)).astype(np.float32)
    if not len(judged):
        return Judgement(beliefs, np.zeros(len(targets)), is_judged, np.full(len(targets), -1), 0)
    own = np.where(is_judged, np.searchsorted(judged, targets), -1)
    given = own[is_judged]
    split_key, learner_key = jax.random.split(key)
    rng = np.random.default_rng(np.asarray(jax.random.key_data(split_key)))
    places = _deal_groups(own, groups, rng)

    data = {"input": inputs, "target": targets}
    draws = _held_out_draws(learner_key, learner, data, is_judged, places, fold_count, judged)
    network = draws.mean(axis=1, dtype=np.float32)
    votes = opinions.neighbours_votes(points, own, groups, len(judged))
    clusters = opinions.cluster_logits(points, own, places % fold_count, len(judged))
    verdict = _weigh(network, votes, clusters, own)

    probabilities = softmax(verdict.logits, axis=1)
    labelled = probabilities[is_judged]
    errors = transitions.fit_transitions(labelled, given, verdict.noise)
    evened = transitions.without_rarity(labelled, given)
    beliefs[np.ix_(is_judged, judged)] = transitions.posterior(evened, given, errors)
    beliefs[np.ix_(targets < 0, judged)] = probabilities[targets < 0]
    entropies = [
        entr(softmax(verdict.logits + verdict.network_weight * (draw - network), axis=1)).sum(1)
        for draw in draws.swapaxes(0, 1)
    ]
    uncertainty = np.minimum(np.mean(entropies, axis=0, dtype=np.float64) / np.log(2), 1)
    likeliest = judged[verdict.logits.argmax(axis=1)]
    return Judgement(beliefs, uncertainty, is_judged, likeliest, verdict.skill)


class _Verdict(NamedTuple):
    logits: np.ndarray
    network_weight: np.float32
    """Within `logits`."""
    noise: float
    skill: float


def _weigh(
    network: np.ndarray, votes: np.ndarray, clusters: np.ndarray, targets: np.ndarray
) -> _Verdict:
    rows = targets >= 0
    given = targets[rows]
    blend = fit_blend([network[rows], votes[rows]], given)
    logits = blend.logits([network, votes])
    scale = np.float32(1)
    # Clusters that do not follow the classes would pull the boundaries away from the labels.
    if _hits(clusters[rows], given).mean() >= _hits(logits[rows], given).mean() - _CLUSTERS_SLACK:
        scale = fit_blend([(logits + clusters)[rows]], given).weights[0]
        logits = scale * (logits + clusters)
    sizes = np.bincount(given)
    prior = np.log(sizes / len(given), dtype=np.float32)
    evidence = logits - prior
    balanced_accuracy = np.average(_hits(evidence[rows], given), weights=1 / sizes[given])
    skill = max(0.0, float(len(sizes) * balanced_accuracy - 1) / (len(sizes) - 1))
    factor = np.float32(transitions.sharpness(evidence[rows], given) if skill > LEAST_SKILL else 1)
    return _Verdict(
        factor * evidence + prior, factor * scale * blend.weights[0], blend.noise, skill
    )


def _judged_classes(targets: np.ndarray, groups: np.ndarray, classes: int) -> np.ndarray:
    labelled = targets >= 0
    members = np.bincount(targets[labelled], minlength=classes)
    pairs = np.unique(np.stack([targets[labelled], groups[labelled]]), axis=1)
    group_counts = np.bincount(pairs[0], minlength=classes)
    judged = np.flatnonzero((members >= FEWEST_MEMBERS) & (group_counts >= FEWEST_GROUPS))
    return judged if len(judged) > 1 else judged[:0]


def _deal_groups(targets: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each input's group's place in an order by class, so that dealing them out spreads a class."""
    _, member_of = np.unique(groups, return_inverse=True)
    class_of = np.full(member_of.max() + 1, -1)
    np.maximum.at(class_of, member_of, targets)
    order = np.lexsort([rng.random(len(class_of)), class_of])
    return np.argsort(order)[member_of]


def _held_out_draws(
    key: jax.Array,
    learner: Learner,
    data: Batch,
    is_judged: np.ndarray,
    places: np.ndarray,
    fold_count: int,
    judged: np.ndarray,
) -> np.ndarray:
    """Log-probabilities of the judged classes. An eighth of each fold's data stops its training."""
    folds = places % fold_count
    parts = []
    with progress_bar("Judging labels", len(np.unique(folds)), "fold") as bar:
        for fold in np.unique(folds).tolist():
            rows = np.flatnonzero((folds != fold) & is_judged)
            validates = np.unique(places[rows], return_inverse=True)[1] % 8 == 1
            training = {name: column[rows[~validates]] for name, column in data.items()}
            validation = {name: column[rows[validates]] for name, column in data.items()}
            held_out = data["input"][folds == fold]
            logits = learner(jax.random.fold_in(key, fold), training, validation, held_out)
            parts.append(log_softmax(logits[..., judged], axis=-1).clip(-60).astype(np.float16))
            bar.update()
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def _hits(logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    return logits.argmax(axis=1) == given
