"""Kaggle's Diabetic Retinopathy Detection photographs (EyePACS), from the user's own download."""

import re
from pathlib import Path

import numpy as np

from bnnood.data.images.image_files import find_images, read_image
from bnnood.data.images.pixels import conform
from bnnood.data.tables.delimited import read_rows
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.progress import progress_bar

SIDE = 64
LABELS = "trainLabels.csv"
_NAME = re.compile(r"(\d+)_(left|right)(\.[a-z]+)?")


def read_kaggle_folder(folder: Path) -> dict[str, np.ndarray]:
    """`image`, `label` (the grade), `eye` (0 is left) and `patient`, for each graded photograph."""
    tables = [path for path in folder.glob("*") if path.name.lower() == LABELS.lower()]
    if not tables:
        raise BnnoodError(
            f"There is no {LABELS} in {folder}. Download Kaggle's Diabetic Retinopathy Detection "
            "data, which needs an account, and unpack that file and the folder train there."
        )
    grades = read_grades(tables[0])
    paths: dict[tuple[int, int], str] = {}
    for name in find_images(folder):
        eye = _eye_of(Path(name).name)
        if eye and eye in grades and paths.setdefault(eye, name) != name:
            raise BnnoodError(f"{paths[eye]} and {name} in {folder} are one eye. Remove one.")
    if not paths:
        raise BnnoodError(f"No image in {folder} is named in {tables[0].name}, as 10_left is.")
    if len(paths) < len(grades):
        warn(f"{folder} holds {len(paths):,} of the {len(grades):,} graded images. Using those.")
    eyes, images = sorted(paths), []
    with progress_bar("Reading photographs", len(eyes), "image") as bar:
        for eye in eyes:
            images.append(conform(read_image(folder / paths[eye], SIDE)[None], (SIDE, SIDE, 3)))
            bar.update()
    patients, sides = np.array(eyes).T
    pixels = np.concatenate(images).astype(np.uint8)
    labels = np.array([grades[eye] for eye in eyes])
    return {"image": pixels, "label": labels, "eye": sides, "patient": patients}


def read_grades(path: Path) -> dict[tuple[int, int], int]:
    """The grade, from 0 to 4, for each patient and eye."""
    rows = read_rows(path)
    headers = ([cell.lower() for cell in row.cells] for row in rows)
    header = next((cells for cells in headers if {"image", "level"} <= set(cells)), None)
    if header is None or header.count("image") + header.count("level") > 2:
        raise BnnoodError(f"{path} needs a header row with one column image and one level.")
    grades: dict[tuple[int, int], int] = {}
    for row in rows:
        cells = dict(zip(header, row.cells, strict=False))
        eye, level = _eye_of(cells.get("image", "")), cells.get("level", "")
        if eye is None or not re.fullmatch(r"[0-4]([.,]0+)?", level):
            raise BnnoodError(
                f"Line {row.line} of {path} needs an image such as 10_left and a level from 0 to "
                f"4, but has {cells.get('image', '')!r} and {level!r}."
            )
        if grades.setdefault(eye, int(level[0])) != int(level[0]):
            raise BnnoodError(f"Line {row.line} of {path} gives {cells['image']} a second level.")
    return grades


def _eye_of(name: str) -> tuple[int, int] | None:
    match = _NAME.fullmatch(name.lower())
    return (int(match[1]), int(match[2] == "right")) if match else None
