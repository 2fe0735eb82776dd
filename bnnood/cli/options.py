"""The options that several commands share, and their values as the library takes them."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bnnood.runtime.errors import BnnoodError

DetectorFile = Annotated[Path, Argument(metavar="FILE", help="A detector saved by `bnnood fit`.")]
EncoderFolder = Annotated[
    Path | None, Option("--encoder", help="The pretrained encoder's folder, if it has moved.")
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Name broken image files and go on, not stop.")
]
ModelFile = Annotated[
    Path | None, Option("--model", help="The ONNX file that was fitted on, if it has moved.")
]
Groups = Annotated[
    str | None,
    Option(help="Keep related inputs together: `folder`, or a CSV with columns id and group."),
]
Table = Annotated[Path, Option(help="The table to write.")]
Report = Annotated[Path | None, Option(help="An HTML report to write.")]
JsonFile = Annotated[Path | None, Option("--json", help="A summary to write, for programs.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="NAME=ROLE",
        help="Set a table's column to feature, category, text, label, group, id, time or ignore.",
    ),
]
Encoding = Annotated[str | None, Option(help="Of a text file that is not UTF-8, such as cp1252.")]
Mean = Annotated[str | None, Option(help="For --model: R,G,B, to subtract from pixels of 0 to 1.")]
Std = Annotated[str | None, Option(help="For --model: R,G,B, to divide by after that.")]
EmbeddingLayer = Annotated[str | None, Option(help="For --model: by default, its head's input.")]
NoHead = Annotated[
    bool, Option("--no-head", help="For --model: it returns an embedding, not logits.")
]
ALARM_STATUS = 3


def roles_of(assignments: list[str] | None) -> dict[str, str] | None:
    for assignment in assignments or ():
        if "=" not in assignment:
            raise BnnoodError(f"--column is {assignment!r}. Give NAME=ROLE, such as ticket=id.")
    return {name: role for name, _, role in (x.rpartition("=") for x in assignments or ())} or None


def layers_of(no_head: bool, **named: Any) -> dict[str, Any] | None:
    layers: dict[str, Any] = {"logits": None} if no_head else {}
    return layers | {part: name for part, name in named.items() if name is not None} or None


def image_options(image_size: str | None, mean: str | None, std: str | None) -> dict[str, Any]:
    return {
        "image_size": _numbers("--image-size", image_size, int),
        "mean": _numbers("--mean", mean, float),
        "std": _numbers("--std", std, float),
    }


def _numbers(option: str, text: str | None, kind: type) -> Any:
    if text is None:
        return None
    try:
        return [kind(part) for part in re.split(r"[x, ]+", text.lower().strip("[]() "))]
    except ValueError as error:
        raise BnnoodError(f"{option} is {text!r}. Give numbers with commas between.") from error
