"""A picture of the photographs that a detector finds most unusual."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, ImageOps

from bnnood import Result
from bnnood.data.images.image_files import read_image
from bnnood.data.images.thumbnails import as_picture
from bnnood.report.figures import ORDINARY, UNUSUAL, save_figure
from bnnood.runtime.storage import write_text

_SHOWN = 8
_SIDE = 160


def save_examples(results: list[Result], path: Path) -> None:
    """The highest scores of all, each above its nearest ordinary photograph, from one folder.

    A text file beside it lists the photographs, so that they can be credited.
    """
    every = [(result, row) for result in results for row in range(len(result.score))]
    every.sort(key=lambda entry: -entry[0].score[entry[1]])
    figure = Figure(figsize=(1.2 * _SHOWN, 3.3), layout="constrained")
    panels = figure.subfigures(2, squeeze=False)[:, 0]
    panels[0].suptitle(f"The {_SHOWN} most unusual of {len(every)} new photographs", color=UNUSUAL)
    panels[1].suptitle("The ordinary photograph that is most like each", color=ORDINARY)
    columns = zip(*(panel.subplots(1, _SHOWN) for panel in panels), strict=True)
    listed = []
    for (result, row), (above, below) in zip(every, columns, strict=False):
        folder = result.evidence.inputs.folder
        assert folder is not None
        name = result.id[row]
        nearest = result.nearest[row, 0]
        for axes, file in ((above, name), (below, nearest)):
            axes.imshow(_square(folder / file))
            axes.set_title(Path(file).parent.name, fontsize=9, pad=2)
            axes.set_axis_off()
            listed.append(file)
    save_figure(figure, path)
    write_text(path.with_suffix(".txt"), "\n".join(listed) + "\n")


def _square(path: Path) -> Image.Image:
    picture = as_picture(read_image(path, 2 * _SIDE), 2 * _SIDE)
    return ImageOps.fit(picture.convert("RGB"), (_SIDE, _SIDE))
