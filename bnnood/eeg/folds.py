"""The folder that cross-validation writes: a model for each fold, and who was held out of it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from bnnood.eeg.model import SeizureModel, load
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike, write_text

VERSION = 1
MANIFEST = "folds.json"


class Folds(NamedTuple):
    folder: Path
    held_out: list[list[str]]
    settings: dict[str, Any]
    """All that the models depend on, so that no other run resumes from them."""

    def model_path(self, fold: int) -> Path:
        return self.folder / f"fold-{fold + 1}.safetensors"

    def fold_of(self, patient: str | None) -> int | None:
        return next((fold for fold, own in enumerate(self.held_out) if patient in own), None)

    def load_models(self) -> list[SeizureModel]:
        paths = [self.model_path(fold) for fold in range(len(self.held_out))]
        if not all(path.is_file() for path in paths):
            raise BnnoodError(
                f"{self.folder} is unfinished. Run cross-validate again to resume it."
            )
        return [load(path) for path in paths]


def begin_folds(folder: PathLike, held_out: list[list[str]], settings: dict[str, Any]) -> Folds:
    """In a new or empty folder, or in one that the same run has begun."""
    folds = Folds(Path(folder).expanduser(), held_out, json.loads(json.dumps(settings)))
    if (folds.folder / MANIFEST).is_file():
        if read_folds(folds.folder) != folds:
            raise BnnoodError(f"{folder} holds folds of other data or settings. Give a new folder.")
        return folds
    if folds.folder.exists() and (folds.folder.is_file() or any(folds.folder.iterdir())):
        raise BnnoodError(f"{folder} already holds something. Give a new or empty folder.")
    manifest = {"version": VERSION, "held_out": held_out, "settings": folds.settings}
    write_text(folds.folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")
    return folds


def read_folds(folder: PathLike) -> Folds:
    path = Path(folder).expanduser() / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["version"] > VERSION:
            raise BnnoodError(f"{path} is from a later release. Upgrade bnnood.")
        return Folds(path.parent, manifest["held_out"], manifest["settings"])
    except (FileNotFoundError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise BnnoodError(
            f"{folder} has no readable {MANIFEST}. Give a model file, or the folder that "
            "cross-validate wrote."
        ) from error
