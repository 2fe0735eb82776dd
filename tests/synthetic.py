"""Small seeded data sets for the tests."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.signal import lfilter

TINY = Path(__file__).parent / "fixtures" / "tiny_dinov2"
TINY_BERT = TINY.with_name("tiny_bert")
TOPICS = {
    "card": "card lost stolen pin blocked chip wallet expired",
    "loan": "loan rate interest repay month term credit owe",
    "weather": "rain sun cloud wind storm snow cold warm",
}
SPOT = np.s_[14:28, 70:84]


def blobs(count, seed, width=8):
    """Three Gaussian classes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, count)
    return 5 * np.eye(3, width)[labels] + rng.normal(size=(count, width)), labels


def series(count, memory, seed, width=8):
    """Rows in time order. Each column is an autoregression of unit variance."""
    noise = np.sqrt(1 - memory**2) * np.random.default_rng(seed).normal(size=(count + 600, width))
    return lfilter([1], [1, -memory], noise, axis=0)[600:]


def orders(count, seed):
    rng = np.random.default_rng(seed)
    weight = rng.normal(5, 1, count)
    return pd.DataFrame(
        {
            "weight": weight,
            "postage": 2 * weight + rng.normal(0, 0.1, count),
            "price": rng.lognormal(4, 1.5, count),
            "gift": rng.random(count) < 0.3,
            "region": rng.choice(["north", "south", "east"], count),
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.normal(40, 9, count)),
            "version": 3,
        }
    )


def stripes(count, seed, side=12):
    """Colour images with stripes across (0) or down (1)."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, count)
    wave = np.sin(np.arange(side) * 1.3 + rng.uniform(0, 7, (count, 1)))
    pattern = np.where(labels[:, None, None], wave[:, None, :], wave[:, :, None])
    tint = rng.uniform(90, 160, (count, 1, 1, 3))
    images = tint + 60 * pattern[..., None] + rng.normal(0, 6, (count, side, side, 3))
    return images.clip(0, 255).astype(np.uint8), labels


def static(count, seed, side=12):
    return np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), np.uint8)


def plates(count, seed, spotted=False):
    """Plain parts of 84 x 112 pixels, under changing light. A defect is a small red `SPOT`."""
    rng = np.random.default_rng(seed)
    images = rng.uniform(100, 140, (count, 1, 1, 3)) + rng.normal(0, 2, (count, 84, 112, 3))
    if spotted:
        images[:, *SPOT] = (255, 0, 0)
    return images.astype(np.uint8)


def write_images(folder, images, names):
    for image, name in zip(images, names, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)
    return folder


def sentences(count, seed, topics=("card", "loan")):
    """Strings of one topic's words, and those topics."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(topics, count)
    words = (rng.choice(TOPICS[topic].split(), rng.integers(6, 12)) for topic in labels)
    return [" ".join(own) + "?" for own in words], labels
