"""One HTML file, with no scripts and nothing to fetch."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from bnnood.runtime import places
from bnnood.runtime.storage import PathLike, write_text


def write_page(path: PathLike, template: str, **fields: Any) -> None:
    """`template` is a path within the package. It extends `report/page.html.jinja`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bnnood", "."),
        autoescape=True,
        finalize=places.shortened,  # A page may be sent to anyone.
        undefined=jinja2.StrictUndefined,
    )
    write_text(path, environment.get_template(template).render(**fields))


def figure_url(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=160)
    return image_url(png.getvalue(), "png")


def line_art_url(figure: Figure) -> str:
    """With few colours, to keep the page small."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=160, pil_kwargs={"compress_level": 0})
    with Image.open(png) as picture:
        return picture_url(picture.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE))


def picture_url(picture: Image.Image) -> str:
    png = io.BytesIO()
    picture.save(png, "png")
    return image_url(png.getvalue(), "png")


def photograph_url(picture: Image.Image) -> str:
    """A tenth the size of a PNG file."""
    webp = io.BytesIO()
    picture.save(webp, "webp", quality=80, method=2)
    return image_url(webp.getvalue(), "webp")


def image_url(file: bytes, kind: str) -> str:
    return f"data:image/{kind};base64," + base64.b64encode(file).decode()
