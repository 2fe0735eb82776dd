"""Electrodes of the 10-20 and 10-10 systems: names, places on the head and neighbours.

A channel is an electrode such as "C3", or a bipolar pair such as "C3-P3".
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

# Degrees from the vertex, and degrees clockwise from the nose.
_ANGLES = {
    "Fp1": (90, -18), "Fp2": (90, 18),
    "F7": (90, -54), "F3": (60, -39), "Fz": (45, 0), "F4": (60, 39), "F8": (90, 54),
    "T3": (90, -90), "C3": (45, -90), "Cz": (0, 0), "C4": (45, 90), "T4": (90, 90),
    "T5": (90, -126), "P3": (60, -141), "Pz": (45, 180), "P4": (60, 141), "T6": (90, 126),
    "O1": (90, -162), "O2": (90, 162),
}  # fmt: skip
ELECTRODES = tuple(_ANGLES)
BIPOLAR = (
    "Fp1-F3", "F3-C3", "C3-P3", "P3-O1", "Fp1-F7", "F7-T3", "T3-T5", "T5-O1", "Fz-Cz",
    "Cz-Pz", "Fp2-F4", "F4-C4", "C4-P4", "P4-O2", "Fp2-F8", "F8-T4", "T4-T6", "T6-O2",
)  # fmt: skip

_GRAPH = {
    "Fp1": "Fp2 F7 F3 Fz", "Fp2": "Fp1 Fz F4 F8", "F7": "Fp1 F3 Fz F8 T3 C3",
    "F3": "Fp1 F7 Fz F4 C3 Cz", "Fz": "Fp1 Fp2 F3 F4 Cz", "F4": "Fp2 F3 Fz F8 Cz C4",
    "F8": "Fp2 F7 Fz F4 C4 T4", "T3": "F7 C3 T4 T5 P3", "C3": "F7 F3 Fz T3 Cz C4 T5 P3 Pz",
    "Cz": "F3 Fz F4 C3 C4 P3 Pz P4", "C4": "Fz F4 F8 C3 Cz T4 Pz P4 T6", "T4": "F8 T3 C4 P4 T6",
    "T5": "T3 C3 P3 T6 O1", "P3": "T3 C3 Cz T5 Pz P4 O1", "Pz": "C3 Cz C4 P3 P4 O1 O2",
    "P4": "Cz C4 T4 P3 Pz T6 O2", "T6": "C4 T4 T5 P4 O2", "O1": "T5 P3 Pz O2",
    "O2": "Pz P4 T6 O1",
}  # fmt: skip
_ADJACENT = {
    "Fp1": "Fp2 F7 F3 Fz", "Fp2": "Fp1 Fz F4 F8", "F7": "Fp1 F3 Fz T3 C3",
    "F3": "Fp1 F7 Fz C3 Cz", "Fz": "Fp1 Fp2 F3 F4 Cz", "F4": "Fp2 Fz F8 Cz C4",
    "F8": "Fp2 Fz F4 C4 T4", "T3": "F7 C3 T5 P3 O1", "C3": "F7 F3 Fz T3 Cz T5 P3 Pz",
    "Cz": "F3 Fz F4 C3 C4 P3 Pz P4", "C4": "Fz F4 F8 Cz T4 Pz P4 T6", "T4": "F8 C4 P4 T6 O2",
    "T5": "T3 C3 P3 O1", "P3": "T3 C3 Cz T5 Pz O1", "Pz": "C3 Cz C4 P3 P4 O1 O2",
    "P4": "Cz C4 T4 Pz T6 O2", "T6": "C4 T4 P4 O2", "O1": "T3 T5 P3 Pz O2",
    "O2": "T4 Pz P4 T6 O1",
}  # fmt: skip
ADJACENT: Mapping[str, list[str]] = {name: near.split() for name, near in _ADJACENT.items()}
"""The electrodes that the lenient score accepts for each true one."""
_ROWS = {"FP": 4, "AF": 3, "F": 2, "FC": 1, "FT": 1, "C": 0, "T": 0}
_ROWS |= {"CP": -1, "TP": -1, "P": -2, "PO": -3, "O": -4, "I": -5}
"""Steps of 10% of the head, forwards from the vertex."""
_OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8", "T1": "FT9", "T2": "FT10"}
_TYPED_WITH_ZERO = {"01": "O1", "02": "O2"}
"""As in some CHB-MIT files."""
_NAME = re.compile(f"({'|'.join(_ROWS)})(Z|[1-9]|10)")
_USUAL_NAMES = {_OLD_NAMES.get(name.upper(), name.upper()): name for name in ELECTRODES}
_STEP = np.pi / 8
_SOCKET = re.compile(r"([A-H])([1-9]\d?)")
"""A bank's letter and a number, as on BioSemi's caps. Only banks C and F look like sites."""
_FEWEST_SOCKETS = 4
_LAST_SITE_NUMBER = 12


def direction(electrode: str) -> np.ndarray:
    """On the unit sphere, with the axes right, front and up."""
    polar, around = np.radians(_ANGLES[electrode])
    return np.array([np.sin(polar) * np.sin(around), np.sin(polar) * np.cos(around), np.cos(polar)])


def map_position(channel: str) -> np.ndarray:
    """Seen from above with the nose up; the outer ring has radius 1."""
    polar, around = np.array([_angles(electrode) for electrode in channel.split("-")]).T
    return np.mean(polar / (np.pi / 2) * [np.sin(around), np.cos(around)], axis=1)


def sites_of(channel: str) -> list[str]:
    """The two of a derivation, or none if it has no known place on the head."""
    sites = channel.split("-")
    is_placed = len(sites) == 2 and all(electrode_named(site) == site for site in sites)
    return sites if is_placed else []


def side_of(electrode: str) -> str:
    if not electrode[-1].isdigit():
        return "midline"
    return "left" if int(electrode[-1]) % 2 else "right"


def opposite(channel: str) -> str:
    def twin(number: re.Match[str]) -> str:
        return str(int(number[0]) + (1 if int(number[0]) % 2 else -1))

    return re.sub(r"\d+", twin, channel)


def mirrored(channels: Sequence[str]) -> list[int]:
    """The order that swaps left and right. With a one-sided set of channels, their own order."""
    twins = [opposite(channel) for channel in channels]
    return [channels.index(name) for name in (twins if set(twins) == set(channels) else channels)]


def graph_neighbours(channels: Sequence[str]) -> list[list[int]]:
    """For TGCN. A bipolar channel has no published neighbours, and gets its four nearest."""
    places = np.array([map_position(channel) for channel in channels])
    nearest = np.linalg.norm(places[:, None] - places, axis=-1).round(6).argsort(kind="stable")
    return [
        [channels.index(other) for other in _GRAPH.get(channel, "").split() if other in channels]
        or nearest[row, 1:5].tolist()
        for row, channel in enumerate(channels)
    ]


def electrode_named(word: str) -> str | None:
    """One spelling for each place: that of `ELECTRODES`, if it is among them."""
    name = _modern(_TYPED_WITH_ZERO.get(word, word))
    return _USUAL_NAMES.get(name, name) if _NAME.fullmatch(name) else None


def parse_channel(label: str) -> tuple[str, str] | None:
    """An electrode, and what it is measured against: another, a named reference, or ""."""
    words = _words(label)
    electrode = electrode_named(words[0]) if words else None
    if electrode is None:
        return None
    reference = "".join(words[1:2])
    return electrode, electrode_named(reference) or reference


def parse_channels(labels: Sequence[str]) -> list[tuple[str, str] | None]:
    """Of all of a recording's signals, since only the others tell a socket `C3` from the site."""
    parsed = [parse_channel(label) for label in labels]
    sockets = [_SOCKET.fullmatch("".join(_words(label)[:1])) for label in labels]
    pairs = list(zip(parsed, sockets, strict=True))
    mere_sockets = [socket for site, socket in pairs if socket and not site]
    has_sure_sites = any(site and not socket for site, socket in pairs)
    runs_past_sites = any(
        socket[1] in "CF" and int(socket[2]) > _LAST_SITE_NUMBER for socket in mere_sockets
    )
    if runs_past_sites or (len(mere_sockets) >= _FEWEST_SOCKETS and not has_sure_sites):
        return [None if socket else site for site, socket in pairs]
    return parsed


def nearest_electrode(site: str, electrodes: Sequence[str]) -> str:
    gaps = [np.linalg.norm(grid_position(site) - grid_position(other)) for other in electrodes]
    return electrodes[int(np.argmin(np.round(gaps, 6)))]


def grid_position(electrode: str) -> np.ndarray:
    """Roughly where any 10-10 electrode sits, on the sphere of `direction`."""
    match = _NAME.fullmatch(_modern(electrode))
    assert match is not None
    row, number = _ROWS[match[1]], 0 if match[2] == "Z" else int(match[2])
    column = (number + 1) // 2 * (-1 if number % 2 else 1)
    if abs(row) >= 4:  # These rows follow the circumference.
        return np.array(
            [np.sin(column * np.pi / 10), np.sign(row) * np.cos(column * np.pi / 10), 0]
        )
    forwards, sideways = 0.85 * row * _STEP, column * _STEP
    ring = np.cos(forwards)
    return np.array([ring * np.sin(sideways), np.sin(forwards), ring * np.cos(sideways)])


def _angles(electrode: str) -> np.ndarray:
    if electrode in _ANGLES:
        return np.radians(_ANGLES[electrode])
    right, front, up = grid_position(electrode)
    return np.array([np.arccos(up), np.arctan2(right, front)])


def _words(label: str) -> list[str]:
    return re.findall(r"[A-Z0-9]+", re.sub(r"^\s*EEG", "", label.upper()))


def _modern(name: str) -> str:
    return _OLD_NAMES.get(name.upper(), name.upper())
