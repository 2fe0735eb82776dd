"""Time and peak memory of whole `bnnood` commands, on simulated inputs. Use an idle machine."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from PIL import Image

from bnnood import eeg
from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.io.opening import open_recording
from bnnood.eeg.networks import initial_params
from bnnood.eeg.preprocessing.waveforms import Waveforms, WaveformSettings
from bnnood.eeg.training.clips import CLIP_SECONDS
from experiments.lib import common, peak_memory
from experiments.lib.tables import Row, markdown_table
from experiments.lib.untrained import untrained_lenet

COLUMNS = {"work": "work", "seconds_shown": "seconds", "memory_mb": "peak memory, MB"}


class Preset(NamedTuple):
    rows: int = 100_000
    widths: tuple[int, ...] = (512, 128, 2048)
    """The first is also scored at ten times the rows."""
    draws_and_widths: tuple[tuple[int, int], ...] = ((300, 84), (3000, 84), (300, 512), (300, 2048))
    hours: tuple[int, ...] = (24,)
    audited: tuple[int, int] = (50_000, 384)
    photographs: int = 64
    parts: tuple[str, ...] = (
        "images",
        "photographs",
        "embeddings",
        "arht-paper",
        "published networks",
    )


class Command(NamedTuple):
    work: str
    line: str
    keep_compiled: bool = False
    """Otherwise it starts with no compiled code on disk."""
    runs: int = 1
    """The one of median time is reported."""


PRESETS = {
    "laptop": Preset(),
    "labels": Preset(parts=("audit", "eeg")),
    "leaks": Preset(parts=("leaks",)),
    "large": Preset(photographs=200, parts=("large photographs",)),
}
_FEWEST_FITTED = 20
_PAPER_IMAGES = 64
_EEG_SECONDS = 600


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng, rows = np.random.default_rng(seed), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "images": _on_images(folder, rng),
            "photographs": _on_photographs(folder, preset, rng),
            "large photographs": _on_large_photographs(folder, preset, rng),
            "embeddings": _on_embeddings(folder, preset, rng),
            "arht-paper": _with_arht_paper(folder, preset, rng),
            "published networks": _with_published_networks(folder, preset, seed),
            "audit": _auditing(folder, preset, rng),
            "leaks": _looking_for_leaks(folder, preset, rng),
            "eeg": _on_eeg(folder, preset, seed),
        }
        for command in itertools.chain(*(parts[name] for name in preset.parts)):
            runs = [_measure(command, folder) for _ in range(command.runs)]
            runs.sort(key=lambda run: run["seconds"])
            rows.append({"work": command.work} | runs[len(runs) // 2])
    sources = {
        "inputs": "simulated: random pixels, and a mixture of 10 Gaussians",
        "eeg": "simulated: ten minutes of 19 channels, repeated; the paper's networks untrained",
    }
    common.write_results(out, table(rows), rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    return markdown_table(rows, COLUMNS)


def _on_images(folder: Path, rng: np.random.Generator) -> Iterator[Command]:
    images = rng.integers(0, 256, (200, 32, 32, 3), np.uint8)
    np.savez(folder / "images.npz", image=images, label=np.arange(200) % 10)
    Image.fromarray(images[0]).save(folder / "one.png")
    yield Command("--help", "--help")
    yield Command("fit, 200 images of 32 x 32, 1 epoch", "fit images.npz --out cnn --epochs 1")
    yield Command("score one image, with no compiled code on disk", "score cnn one.png")
    yield Command("score one image, again (median of 7)", "score cnn one.png", True, runs=7)


def _on_photographs(folder: Path, preset: Preset, rng: np.random.Generator) -> Iterator[Command]:
    sizes = {"fitted": 70, "few": preset.photographs, "many": 10 * preset.photographs}
    for name, count in sizes.items():
        (folder / name).mkdir()
        for number in range(count):
            coarse = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))
            coarse.resize((640, 480)).save(folder / name / f"{number}.jpg")
    yield Command("fit, 70 JPEG files of 640 x 480", "fit fitted --out photos")
    yield Command(f"score, {preset.photographs} such files", "score photos few")
    yield Command("score, ten times the files", "score photos many")


def _on_large_photographs(
    folder: Path, preset: Preset, rng: np.random.Generator
) -> Iterator[Command]:
    """They are all alike, so that they are seen in detail."""
    part = rng.integers(0, 240, (12, 16, 3), np.uint8)
    for name, count in {"parts": _FEWEST_FITTED, "line": preset.photographs}.items():
        (folder / name).mkdir()
        for number in range(count):
            coarse = Image.fromarray(part + rng.integers(0, 8, part.shape, np.uint8))
            coarse.resize((4000, 3000)).save(folder / name / f"{number}.jpg")
    yield Command(f"fit, {_FEWEST_FITTED} alike JPEG files of 4,000 x 3,000", "fit parts --out big")
    yield Command(f"score, {preset.photographs} such files, in detail", "score big line")


def _on_embeddings(folder: Path, preset: Preset, rng: np.random.Generator) -> Iterator[Command]:
    for width in preset.widths:
        labels = rng.integers(0, 10, preset.rows)
        centres = rng.standard_normal((10, width), np.float32)
        rows = centres[labels] + rng.standard_normal((preset.rows, width), np.float32)
        np.savez(folder / "labelled.npz", embedding=rows, label=labels)
        np.save(folder / "rows.npy", rows)
        size = f"{preset.rows:,} x {width:,}"
        yield Command(f"fit, {size}, 10 classes", "fit labelled.npz --out head")
        yield Command(f"score, {size}", "score head rows.npy")
        if width == preset.widths[0]:
            np.save(folder / "rows.npy", np.tile(rows, (10, 1)))
            yield Command("score, ten times the rows", "score head rows.npy")


def _with_arht_paper(folder: Path, preset: Preset, rng: np.random.Generator) -> Iterator[Command]:
    np.save(folder / "few.npy", rng.integers(0, 256, (_PAPER_IMAGES, 32, 32, 3), np.uint8))
    for draws, width in preset.draws_and_widths:
        untrained_lenet("arht-paper", rng, width, n2=draws).save(folder / "paper")
        work = f"score {_PAPER_IMAGES} images by arht-paper, n2 = {draws:,}, width {width:,}"
        yield Command(work, "score paper few.npy")


def _auditing(folder: Path, preset: Preset, rng: np.random.Generator) -> Iterator[Command]:
    count, width = preset.audited
    truth = rng.integers(0, 10, count)
    centres = 0.3 * rng.standard_normal((10, width), np.float32)
    rows = centres[truth] + rng.standard_normal((count, width), np.float32)
    labels = np.where(rng.random(count) < 0.1, rng.integers(0, 10, count), truth)
    np.savez(folder / "noisy.npz", embedding=rows, label=labels)
    work = f"audit with a report, {count:,} x {width}, 10 classes"
    yield Command(work, "audit noisy.npz --report audit.html")


def _looking_for_leaks(folder: Path, preset: Preset, rng: np.random.Generator) -> Iterator[Command]:
    count, width = preset.audited
    rows = rng.standard_normal((count + count // 5, width), np.float32)
    np.save(folder / "first.npy", rows[:count])
    np.save(folder / "second.npy", rows[count:])
    work = f"audit, {count:,} x {width} against {count // 5:,}, no labels"
    yield Command(work, "audit first.npy --against second.npy")


def _on_eeg(folder: Path, preset: Preset, seed: int) -> Iterator[Command]:
    eeg.simulate(folder / "patients", patients=12, seed=seed)
    yield Command("eeg train, 12 patients, 2 hours", "eeg train patients --out pooled")
    for hours in preset.hours:
        _write_long_recording(folder, hours, seed)
        line = f"eeg detect pooled {hours}.edf --out e.tsv"
        yield Command(f"eeg detect, {hours} hours", line)
        yield Command(f"eeg detect with a report, {hours} hours", f"{line} --report e.html")


def _write_long_recording(folder: Path, hours: int, seed: int) -> Path:
    """As `HOURS.edf`. The result is the short recording that it repeats."""
    if not (folder / "eeg").exists():
        eeg.simulate(folder / "eeg", patients=1, recordings=1, seconds=_EEG_SECONDS, seed=seed)
    short = next((folder / "eeg").rglob("*.edf"))
    content = short.read_bytes()
    header_size, records = int(content[184:192]), int(content[236:244])
    repeats = hours * 3600 // _EEG_SECONDS
    with (folder / f"{hours}.edf").open("wb") as file:
        file.write(content[:236] + b"%-8d" % (records * repeats) + content[244:header_size])
        file.writelines([content[header_size:]] * repeats)
    return short


def _with_published_networks(folder: Path, preset: Preset, seed: int) -> Iterator[Command]:
    short = _write_long_recording(folder, 1, seed)
    settings = WaveformSettings(ELECTRODES)
    clips = Waveforms(open_recording(short), settings)[:][None]
    for network in ("cnn-blstm", "deepsoz", "tgcn"):
        params = initial_params(jax.random.key(seed), network, ELECTRODES, clips)
        eeg.SeizureModel(network, "bundl", settings, CLIP_SECONDS, params).save(folder / network)
        yield Command(f"eeg detect, 1 hour, {network}", f"eeg detect {network} 1.edf --out e.tsv")
    for hours in preset.hours:
        _write_long_recording(folder, hours, seed)
        line = f"eeg detect cnn-blstm {hours}.edf --out e.tsv --report e.html"
        yield Command(f"eeg detect with a report, {hours} hours, cnn-blstm", line)


def _measure(command: Command, folder: Path) -> Row:
    print(f"bnnood {command.line}", file=sys.stderr)
    if not command.keep_compiled:
        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=folder)
    # A child inherits its parent's peak memory, so a small process in between reports it.
    launcher = [sys.executable, "-P", peak_memory.__file__, "-m", "bnnood"]
    start = time.monotonic()
    printed = subprocess.check_output([*launcher, *command.line.split()], cwd=folder)
    seconds = time.monotonic() - start
    memory = round(int(printed.split()[-1]) / 1e6)
    return {"seconds": seconds, "seconds_shown": f"{seconds:.1f}", "memory_mb": memory}


if __name__ == "__main__":
    common.main("command_cost", run, PRESETS, __doc__)
