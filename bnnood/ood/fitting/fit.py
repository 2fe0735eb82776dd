"""From ordinary data to a calibrated detector."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnood.data.defect_folders import without_defect_folders
from bnnood.data.dependence import Dependence, require_enough
from bnnood.data.groups import groups_of
from bnnood.data.inputs import Inputs
from bnnood.data.labels import labels_of
from bnnood.data.opening import is_stream_of_inputs, open_inputs
from bnnood.data.tables.reading import TableOptions
from bnnood.features.classifier import picks_its_columns
from bnnood.features.source import SourceOptions
from bnnood.features.sources import choose_source
from bnnood.ood.calibration import Calibration
from bnnood.ood.detector import Detector, with_outliers
from bnnood.ood.fitting import summary
from bnnood.ood.fitting.cross import fit_cross
from bnnood.ood.fitting.plan import Plan
from bnnood.ood.fitting.split import fit_split
from bnnood.ood.fitting.training_set import encode_training_set, with_known_outliers
from bnnood.runtime.randomness import pinned_settings
from bnnood.runtime.storage import PathLike

logger = logging.getLogger("bnnood")


@pinned_settings()
def fit(
    data: Any,
    labels: ArrayLike | None = None,
    *,
    encoder: PathLike | None = None,
    method: str = "default",
    model: Any = None,
    calibration: Any = None,
    outliers: Any = None,
    groups: ArrayLike | PathLike | None = None,
    epochs: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    skip_unreadable: bool = False,
    per_class: bool = False,
    layers: Mapping[str, Any] | None = None,
    image_size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    noisy_labels: bool = False,
    columns: Mapping[Any, str] | None = None,
    encoding: str | None = None,
    report: PathLike | None = None,
) -> Detector:
    """Learn what is ordinary, and calibrate on the same data without any input judging itself.

    Args:
        data: Images `(N, H, W[, C])`, a table or embeddings `(N, p)`, a data frame, an `Output`,
            a list of texts, paths or PIL images, or an iterable of batches such as a `DataLoader`;
            or the path of a folder of images or texts, an `.npz`, an `.npy` or a table.
        labels: A number or string for each input. By default, those that the path holds;
            `False` ignores them.
        encoder: "cnn", "lenet", "resnet18", "dinov2" or a DINOv2 folder for images; "linear" or
            "mlp" for rows; a sentence encoder's name on the hub, or its folder, for text. By
            default it is chosen from the data.
        method: "default", "arht-paper", or a baseline. For any model: "entropy",
            "max-probability", "mutual-information", "energy", "mahalanobis",
            "relative-mahalanobis", "knn" or "vim". With a classifier of their own: "ensemble",
            "mc-dropout", "kendall-gal", "evidential", "prior-network" or "postnet".
        model: Your own trained model, in place of an encoder: a `torch.nn.Module`, the path of
            an ONNX file, an nnx module, a linen `(module, variables)` pair, or a function
            `f(key, x)` of one example.
        calibration: Ordinary inputs that no model was trained on. `model=` needs them.
        outliers: Inputs that are known not to be ordinary, in any of those forms. Their like then
            scores higher. By default, images in a subfolder such as `bad` beside one such as
            `good`; `False` takes those for ordinary too.
        groups: A patient, video or the like for each input; each stays within one split. For
            files, also "folder" or the path of a CSV with the columns `id` and `group`.
        epochs: The most passes over the data. By default it is chosen from their size.
        seed: Fixes the splits, the training and the draws.
        checkpoint: A file that saves each epoch. The same call resumes from it after a kill.
        skip_unreadable: Warn about a broken image file and go on, instead of stopping.
        per_class: Hold the error rate within every class, and not only within those that stand out.
        layers: With `model=`, your own choice of any of its layers, as in `{"embedding":
            "avgpool", "logits": "fc", "features": ["layer1"]}`. `{"logits": None}` says that it
            has no head.
        image_size: The shorter side, or the height and width, at which DINOv2 looks for defects.
            By default it is chosen from the images. With `model=`, the side of its square input,
            or the height and width.
        mean: With `std`, the model's normalisation of pixels from 0 to 1, for each channel.
        std: See `mean`.
        noisy_labels: Judge the labels as `audit` does, train with BUNDL, and count each input
            for its likeliest class.
        columns: Roles for a table's columns, by name or in an array by number, in place of those
            that their values suggest: "feature", "category", "text", "label", "group", "id",
            "time" or "ignore".
        encoding: Of a table's text file, such as "cp1252". The default is UTF-8.
        report: An HTML report to write, with the strangers among `data`.
    """
    plan = Plan(
        method=method,
        source=SourceOptions(
            encoder, model, layers=layers, image_size=image_size, mean=mean, std=std
        ),
        calibration=calibration,
        epochs=epochs,
        seed=seed,
        checkpoint=checkpoint,
        per_class=per_class,
        noisy_labels=noisy_labels,
        has_outliers=outliers is not None and outliers is not False,
    )

    # Open everything first, so that no mistake comes to light after the slow work.
    takes_every_number = model is not None and not picks_its_columns(model, data)
    keeps_numbers = takes_every_number or plan.resumes_version_1
    tables = TableOptions(columns, encoding, keeps_numbers=keeps_numbers, reads_text=model is None)
    inputs = open_inputs(data, skip_unreadable=skip_unreadable, tables=tables)
    known: list[Inputs] = []
    if outliers is not False:
        # A label or a group for each image, or a model's logit for each folder, needs them all.
        are_by_row = any(
            not isinstance(x, bool | str | os.PathLike | None) for x in (labels, groups)
        )
        can_learn = method == "default" and model is None and not are_by_row
        inputs, known = without_defect_folders(inputs, can_learn)
    require_enough(len(inputs))
    if plan.resumes_version_1:
        inputs = replace(inputs, logits=None, features=None)
    source = choose_source(inputs, plan.source_options())
    plan.check_source(source)
    classes, targets = labels_of(inputs, labels)
    if classes is None:
        plan.check_without_labels(has_logits=model is not None or inputs.logits is not None)
    given_groups = groups_of(inputs, groups, encoding)
    tables = TableOptions(encoding=encoding, fitted=source.conversion.table)
    if plan.has_outliers:
        opened = open_inputs(outliers, "the outliers", skip_unreadable, tables)
        known.append(source.conversion.batched(opened))
    plan = replace(plan, has_outliers=bool(known))
    if calibration is not None and not is_stream_of_inputs(calibration):
        opened = open_inputs(calibration, "the calibration data", skip_unreadable, tables)
        calibration = source.conversion.batched(opened)

    training_set = encode_training_set(source, inputs, classes, targets, given_groups)
    training_set = with_known_outliers(source, training_set, known)
    if plan.resumes_version_1:
        groups = np.arange(len(inputs)) if given_groups is None else given_groups
        training_set = training_set._replace(dependence=Dependence(groups))

    has_frozen_views = method == "default" and source.feature_kind != "network"
    detector = (fit_cross if has_frozen_views else fit_split)(plan, source, training_set)
    if calibration is not None:
        strata = np.empty(0, np.int32) if per_class else None
        detector = replace(detector, calibration=Calibration(np.empty(0), strata))
        detector = detector.recalibrate(calibration, skip_unreadable=skip_unreadable)
    if known:
        detector = with_outliers(detector, known)

    findings = summary.findings(detector, training_set, known)
    for line in findings:
        logger.info("%s", line)
    summary.check_class_sizes(detector)
    if report is not None:
        from bnnood.ood.report.fit_report import write_fit_report  # matplotlib is slow to import.

        write_fit_report(report, detector, inputs, findings)
    return detector
