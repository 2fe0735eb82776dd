"""What an audit found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnnood.auditing.leaks import Leaks
from bnnood.auditing.reading import Reading
from bnnood.data.inputs import Inputs
from bnnood.data.labels import UNLABELLED
from bnnood.noisy.judging import FEWEST_GROUPS, FEWEST_MEMBERS, LEAST_SKILL
from bnnood.runtime.errors import listed

_LITTLE_SKILL = 0.4


class Workings(NamedTuple):
    """What the notes and the report draw on. Classes are indices here."""

    inputs: Inputs
    reading: Reading
    targets: np.ndarray
    suggested: np.ndarray
    likeliest: np.ndarray
    is_judged: np.ndarray
    skill: float
    leaks: Leaks | None


class Confused(NamedTuple):
    label: Any
    suggested: Any
    issues: int


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The arrays up to `ambiguous` have an entry for each input."""

    id: Sequence[Any]
    label: np.ndarray
    suggested: np.ndarray
    """The best other class if the label is missing or doubted by over 1%; else the label."""
    label_doubt: np.ndarray
    """The estimated probability that the label is wrong. NaN where it is missing."""
    label_issue: np.ndarray
    """Whether the label is more likely wrong than right."""
    score: np.ndarray
    """How far the input is from all the others, in robust standard deviations."""
    p_value: np.ndarray
    """The share of inputs that score at least as high."""
    duplicate_group: np.ndarray
    """Copies share a number, from 1. An input with no copy has -1."""
    stranger: np.ndarray
    """Whether it seems to belong to no class."""
    uncertainty: np.ndarray
    """About its class, from MC dropout, from 0 to 1."""
    ambiguous: np.ndarray
    """Whether it could be of several classes. An issue that is not is confidently wrong."""
    wrong_share: float
    """The estimated share of the judged labels that are wrong."""
    classes: np.ndarray
    confusion: np.ndarray
    """The estimated number of inputs for each true class (row) and given label (column)."""
    workings: Workings = field(repr=False)

    def __len__(self) -> int:
        return len(self.id)

    def __repr__(self) -> str:
        return f"Audit({self.headline})"

    @property
    def headline(self) -> str:
        counts = {
            "label issue": self.label_issue.sum(),
            "stranger": self.stranger.sum(),
            "duplicate group": max(self.duplicate_group.max(), 0),
        }
        found = (f"{count:,} {what}{'' if count == 1 else 's'}" for what, count in counts.items())
        words = "{}, {} and {}".format(*found) + f" among {len(self):,} inputs"
        leaks = self.workings.leaks
        if leaks is None:
            return words
        return f"{words}; {leaks.leaked:,} of the second set's {len(leaks.against):,} leaked"

    @cached_property
    def leaks(self) -> list[tuple[Any, Any]]:
        """Each input's id with that of each of its copies in `against`."""
        leaks = self.workings.leaks
        if leaks is None:
            return []
        return [(self.id[row], leaks.against.ids[other]) for row, other in leaks.pairs.tolist()]

    @property
    def worst_first(self) -> np.ndarray:
        """The rows of the label issues. Of those that are all but certain, the plainest lead."""
        order = np.lexsort([self.uncertainty, -self.label_doubt.round(3)])
        return order[self.label_issue[order]]

    @cached_property
    def confused(self) -> list[Confused]:
        """Each label and suggested label that occur together among the issues, commonest first."""
        pairs = np.stack([self.workings.targets, self.workings.suggested])[:, self.label_issue]
        distinct, counts = np.unique(pairs, axis=1, return_counts=True)
        labels, suggested = self.classes[distinct].tolist()
        return [
            Confused(labels[place], suggested[place], int(counts[place]))
            for place in np.argsort(-counts, kind="stable")
        ]

    @cached_property
    def copies_disagree(self) -> np.ndarray:
        """For each input, whether its group of duplicates holds more than one label."""
        rows = (self.duplicate_group > 0) & (self.workings.targets != UNLABELLED)
        pairs = np.unique(np.stack([self.duplicate_group, self.workings.targets])[:, rows], axis=1)
        groups, labels = np.unique(pairs[0], return_counts=True)
        return np.isin(self.duplicate_group, groups[labels > 1])

    @cached_property
    def note(self) -> np.ndarray:
        """What is the matter with each input, in words. Empty if nothing."""
        is_missing = self.workings.targets == UNLABELLED
        is_too_rare = ~self.workings.is_judged & ~is_missing & (len(self.classes) > 1)
        findings = {
            "wrong label": self.label_issue & ~self.ambiguous & ~self.stranger,
            "ambiguous": self.label_issue & self.ambiguous & ~self.stranger,
            "stranger": self.stranger,
            "no label": is_missing & (len(self.classes) > 0),
            "class too small to judge": is_too_rare,
            "duplicate": (self.duplicate_group > 0) & ~self.copies_disagree,
            "copies have different labels": self.copies_disagree,
        }
        if self.workings.leaks is not None:
            findings["leak"] = np.isin(np.arange(len(self)), self.workings.leaks.pairs[:, 0])
        words = np.array(list(findings))
        return np.array(
            ["; ".join(words[row]) for row in np.transpose([*findings.values()])], object
        )

    @property
    def cautions(self) -> list[str]:
        """Why the findings are fewer or weaker than they might be."""
        if self.workings.leaks is None or self.workings.reading.traits.fingerprints is not None:
            return self._on_labels
        return [
            "These columns allow so few rows that equal ones are chance, so no leak can be told. "
            "To compare keys too, give --column NAME=feature (columns=).",
            *self._on_labels,
        ]

    @property
    def _on_labels(self) -> list[str]:
        targets = self.workings.targets
        if len(self.classes) < 2:
            reason = "There is only one class" if len(self.classes) else "There are no labels"
            return [f"{reason}, so only strangers and duplicates were looked for."]
        cautions = []
        rare = np.unique(targets[~self.workings.is_judged & (targets != UNLABELLED)])
        if len(rare):
            cautions.append(
                f"The labels {listed(self.classes[rare].tolist())} were not judged. That takes two "
                f"classes, each with {FEWEST_MEMBERS} inputs from {FEWEST_GROUPS} groups. "
                "Check them for misspellings."
            )
        if self.workings.is_judged.any() and self.workings.skill < _LITTLE_SKILL:
            how = "no better than" if self.workings.skill <= LEAST_SKILL else "little better than"
            cautions.append(
                f"These inputs predict their labels {how} chance. Either most labels are wrong or "
                "the features miss what matters, so do not rely on the findings about labels."
            )
        return cautions
