"""Training the source's network or head. The calibration split has no part in it."""

import jax
import numpy as np

from bnnood.data.dependence import Splits
from bnnood.features.source import Source, TrainingData
from bnnood.ood.fitting.plan import Plan
from bnnood.ood.fitting.training_set import EncodedTrainingSet
from bnnood.ood.methods import METHODS
from bnnood.training.job import Job
from bnnood.training.objective import Batch


def train_source(
    key: jax.Array, plan: Plan, source: Source, training_set: EncodedTrainingSet, splits: Splits
) -> tuple[Source, np.ndarray | None]:
    """The trained source, and the targets, which are corrected if the labels are noisy."""
    targets = training_set.targets
    method = METHODS[plan.method]
    data = TrainingData(
        key,
        training=batch_of(training_set.encoded, targets, splits.training),
        validation=batch_of(training_set.encoded, targets, splits.validation),
        classes=training_set.classes,
        epochs=plan.epochs,
        checkpoint=plan.checkpoint,
        train=method.train or Job.train,
        tailor=method.tailor,
        image_steps=method.image_steps,
    )
    if plan.noisy_labels and targets is not None:
        from bnnood.ood.fitting.label_noise import fit_on_noisy_labels  # It is slow to import.

        rows = np.concatenate([splits.training, splits.validation])
        source, targets[rows] = fit_on_noisy_labels(
            source, data, training_set.dependence.blocks()[rows]
        )
    else:
        source = source.fit(data)
    if source.classes is None and plan.per_class:
        plan.check_without_labels(has_logits=False)
    return source, targets


def batch_of(inputs: np.ndarray, targets: np.ndarray | None, rows: np.ndarray) -> Batch:
    return {"input": inputs[rows]} | ({} if targets is None else {"target": targets[rows]})
