"""The examples in the manual."""

import re
from pathlib import Path

from synthetic import stripes

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_examples(examples):
    images, labels = stripes(400, seed=0)
    names = {"images": images, "labels": labels, "new_images": stripes(20, seed=1)[0]}
    for example in examples:
        exec(example, names)
    return names
