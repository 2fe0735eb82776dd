"""The manual's pages, and the examples and links in them."""

import re
import shlex
from pathlib import Path

from synthetic import sentences, stripes

ROOT = Path(__file__).parents[1]
PAGES = (
    "README.md",
    "CHANGELOG.md",
    "experiments/README.md",
    *sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")),
)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def command_lines(page):
    """The arguments of each `bnnood` in the page's shell examples, less any launcher before it."""
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    lines = [shlex.split(line.partition("||")[0], comments=True) for line in script.splitlines()]
    return [words[words.index("bnnood") + 1 :] for words in lines if "bnnood" in words]


def links(page):
    """The file and the anchor of each link within the project."""
    for target in re.findall(r"\]\((?!http)([^)]+)\)", prose_of(page)):
        name, _, anchor = target.partition("#")
        yield (ROOT / page).parent / name if name else ROOT / page, anchor


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def readers_arrays():
    """What the examples take the reader to have."""
    images, labels = stripes(400, seed=0)
    questions, intents = sentences(200, seed=0)
    arrays = {"images": images, "labels": labels, "new_images": stripes(20, seed=1)[0]}
    return arrays | {"questions": questions, "intents": intents}


def run_examples(examples):
    names = readers_arrays()
    for example in examples:
        exec(example, names)
    return names
