"""The given labels that a model doubts most, for a clinician to check again."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bnnood.data.tables.delimited import write_table
from bnnood.eeg.cross_validation import read_folds
from bnnood.eeg.inference.doubts import Doubt, ReviewedRecording, find_doubts, ranked
from bnnood.eeg.inference.prediction import read_probabilities
from bnnood.eeg.inference.quiet import with_baseline
from bnnood.eeg.io.corpus import AnnotatedRecording, Corpus, for_each, read_corpus
from bnnood.eeg.io.folders import protect_labels
from bnnood.eeg.model import SeizureModel, as_model
from bnnood.eeg.recording import fingerprint
from bnnood.eeg.training.patients import patient_in
from bnnood.runtime.checks import require_whole
from bnnood.runtime.errors import listed, warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike


def review(
    model: SeizureModel | PathLike,
    data: Corpus,
    out: PathLike | None = None,
    *,
    top: int = 200,
    skip_unreadable: bool = False,
    report: PathLike | None = None,
    annotator: str | None = None,
) -> list[Doubt]:
    """The most doubtful labels: whole missed or spurious events, and then boundaries.

    Args:
        model: Best, the folder that `cross_validate` wrote: each patient is then reviewed by the
            model that never saw them. Or one `SeizureModel`, or the path of one.
        data: As for `train`.
        out: A TSV to write.
        top: The most doubts to list.
        skip_unreadable: Warn about an unusable recording or annotation and go on.
        report: An HTML report to write, with the EEG around each doubt.
        annotator: Whose marks to review, where a table holds those of several raters.
    """
    require_whole("top", top, 1)
    protect_labels([out, report])
    model_for = _chooser(model)
    entries = read_corpus(data, skip_unreadable, annotator)
    with progress_bar("Reviewing", len(entries), "recording") as bar:

        def reviewed(entry: AnnotatedRecording) -> ReviewedRecording:
            bar.update()
            trained = model_for(entry)
            prepared = with_baseline(trained, trained.prepare(entry.recording))
            probability, uncertainty, faults = read_probabilities(trained, prepared)
            doubts = find_doubts(
                entry.name, entry.events, probability, uncertainty, faults > 0, trained.rule
            )
            return ReviewedRecording(entry, prepared, probability, doubts)

        recordings = for_each(reviewed, entries, skip_unreadable)
    cautions = _overlap([one.entry for one in recordings], model_for)
    for caution in cautions:
        warn(caution)
    worst = ranked([doubt for one in recordings for doubt in one.doubts])[:top]
    if out is not None:
        write_table(out, Doubt._fields, worst, "\t")
    if report is not None:
        from bnnood.eeg.report.review_page import write_review_report  # matplotlib loads slowly.

        name = (
            Path(data).absolute().name if isinstance(data, str | Path) else "the given recordings"
        )
        write_review_report(report, name, recordings, worst, cautions)
    return worst


def _chooser(model: SeizureModel | PathLike) -> Callable[[AnnotatedRecording], SeizureModel]:
    if isinstance(model, SeizureModel) or not Path(model).expanduser().is_dir():
        only = as_model(model)
        return lambda _: only
    folds = read_folds(model)
    models = folds.load_models()
    # No model has seen a patient who is in no fold, so any will do.
    return lambda entry: models[folds.fold_of(patient_in(entry)) or 0]


def _overlap(
    entries: Sequence[AnnotatedRecording], model_for: Callable[[AnnotatedRecording], SeizureModel]
) -> list[str]:
    seen = sorted({patient_in(e) or e.name for e in entries if _has_seen(model_for(e), e)})
    if not seen:
        return []
    return [
        f"The model was trained on patients named {listed(seen)}. It may "
        "have learned their wrong labels, and will not doubt those. Review with the folder that "
        "cross-validate writes."
    ]


def _has_seen(model: SeizureModel, entry: AnnotatedRecording) -> bool:
    return patient_in(entry) in model.patients or fingerprint(entry.recording) in model.recordings
