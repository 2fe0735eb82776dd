"""One HTML file, with no scripts and nothing to fetch."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure

from bnnood.runtime.storage import PathLike, write_text


def write_page(path: PathLike, template: str, **fields: Any) -> None:
    """`template` is a path within the package. It extends `report/page.html.jinja`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bnnood", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    write_text(path, environment.get_template(template).render(**fields))


def figure_url(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=160)
    return png_url(png)


def png_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
