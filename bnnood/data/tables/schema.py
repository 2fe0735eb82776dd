"""The one step that gives each column its role, from its name, its dtype and its values.

A name only proposes a role, which the values must fit.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnnood.data import prose
from bnnood.data.inputs import FEATURE_ROLES
from bnnood.data.tables import keys
from bnnood.data.tables.column import FEW_LEVELS, Column, plain_names
from bnnood.runtime.checks import require_choice
from bnnood.runtime.errors import BnnoodError, listed

logger = logging.getLogger("bnnood")

ROLES = ("feature", "category", "text", "label", "group", "id", "time", "ignore")
_INDEX_NAMES = ("", "unnamed: 0")
_TRUTH_NAMES = ("anomaly", "outlier", "ood", "changepoint")
ROLE_NAMES = {
    **dict.fromkeys(("id", "file", "filename", "path", "name", "index", *_INDEX_NAMES), "id"),
    **dict.fromkeys(("label", "labels", "class", "target"), "label"),
    **dict.fromkeys(("group", "groups"), "group"),
    **{start + name: "ignore" for name in _TRUTH_NAMES for start in ("", "is_")},
}
"""Where two columns fit a role, the one that comes first here gets it."""
_KEY_HEADING = re.compile(r"([\W_](?i:id|uuid|key)|[a-z](Id|ID))$")
_SERIAL_NAME = re.compile(r"(.*[\W_])?(ticket|serial|invoice|order|record|row|seq|no|nr|number)\W?")
_CLOCK_NAME = re.compile(
    r"(t|ts|time|timestamp|date|datetime|elapsed|step|epoch|day|week|month|year)([\W_]+\w{1,3}\W?)?"
)
_DATE_WORD = re.compile(
    r"date|day|stamp|epoch|unix|created|updated|\bwhen|^time$|^ts$|_(at|on|ts)$"
)
_FEW_NAMES = 10
_MOST_PHRASES = 50
"""A column that is named as text holds categories if it repeats up to this many."""
_MOST_LISTED = 20


class ColumnSpec(NamedTuple):
    """All that it takes to read the column again, however few rows a later table has."""

    name: str
    """In lower case. Without a header it is the column's number, from 0."""
    role: str
    type: str = "number"
    unit: str = ""
    """For dates, their format."""
    size: float = 0.0
    """A typical value's, which tells what `1,449` means where nothing else does."""
    gives_ids: bool = False
    gives_times: bool = False

    @property
    def is_feature(self) -> bool:
        return self.role in FEATURE_ROLES


def chosen_roles(chosen: Any, names: Sequence[str], source: str) -> dict[str, str]:
    """The user's `columns=`, checked, by plain name."""
    if chosen is None:
        return {}
    if not isinstance(chosen, Mapping):
        raise BnnoodError('Give columns= as a dictionary of roles, such as {"ticket": "id"}.')
    roles = dict(zip(plain_names(chosen), chosen.values(), strict=True))
    for name, role in roles.items():
        require_choice("role", role, ROLES)
        if name not in names:
            raise BnnoodError(
                f"{source} has no column {name!r}. It has {listed(names, _MOST_LISTED)}."
            )
    for role in ("label", "group"):
        if len(found := [name for name in roles if roles[name] == role]) > 1:
            raise BnnoodError(f"Only one column can be the {role}, and not {listed(found)}.")
    return roles


def find_schema(
    columns: Sequence[Column], chosen: Mapping[str, str], keeps_numbers: bool
) -> list[ColumnSpec]:
    by_name = {column.name: column for column in columns}
    roles = dict(chosen)
    for name, role in ROLE_NAMES.items():
        is_free = role in ("id", "ignore") or role not in roles.values()
        if name in by_name and name not in roles and is_free and _fits(by_name[name], role):
            roles[name] = role
    ids = next((name for name, role in roles.items() if role == "id"), None)

    rest = [column for column in columns if column.name not in roles]
    guesses = {column.name: _role_by_values(column, keeps_numbers) for column in rest}
    if {*roles.values(), *guesses.values()}.isdisjoint(FEATURE_ROLES):
        guesses = {column.name: _role_by_values(column, keeps_numbers=True) for column in rest}
    for name, role in guesses.items():
        roles[name] = "ignore" if role == "group" and role in roles.values() else role

    times = _clock(columns, roles, chosen)
    specs = (_describe(column, roles[column.name]) for column in columns)
    return [x._replace(gives_ids=x.name == ids, gives_times=x.name == times) for x in specs]


def report_roles(schema: Sequence[ColumnSpec], has_header: bool) -> None:
    """The source of features says how it treats the others."""
    names_by_role = defaultdict(list)
    for spec in schema:
        name = (spec.name or "(unnamed)") if has_header else f"column {spec.name}"
        if not spec.is_feature:
            names_by_role[spec.role].append(name + " (orders the rows)" * spec.gives_times)
    if names_by_role:
        logger.info("Not features, by role (--column NAME=ROLE, or columns=, changes one):")
    for role, names in names_by_role.items():
        logger.info("  %s: %s", role, listed(names, _MOST_LISTED))


def role_of_numbers(values: np.ndarray, name: str = "") -> str:
    values = values[np.isfinite(values)]
    if len(values) < keys.FEWEST_ROWS:
        return "feature"
    is_serial = _SERIAL_NAME.fullmatch(name) and keys.is_whole(values)
    if is_serial and (keys.is_running_number(values) or _are_distinct(values)):
        return "id"
    if keys.is_timestamp(values, bool(_DATE_WORD.search(name))):
        return "time"
    if _CLOCK_NAME.fullmatch(name) and keys.is_ordered(values):
        return "time"
    if keys.is_running_number(values):
        return "id" if keys.is_whole(values) else "time"
    return "feature"


def _fits(column: Column, role: str) -> bool:
    """Whether the values suit the role that the name proposes."""
    if column.name in _INDEX_NAMES or column.type in ("empty", "list"):
        return True
    if _has_fractions(column):
        return False
    count, distinct = _counts(column)
    if role == "id":
        if column.type == "number" and column.name != "id":
            return distinct == count or role_of_numbers(column.rough_numbers) == "id"
        return column.name == "id" or distinct > count / 2
    if role == "group":
        return distinct >= min(3, count)  # Fewer cannot be judged by each other.
    if role == "ignore":
        return distinct <= 2
    if distinct <= FEW_LEVELS:
        return True
    if column.type == "number" and not column.name.startswith("label"):
        # Many classes are numbered from the start, and amounts are not.
        is_numbering = np.nanmin(column.rough_numbers) in (0, 1)
        return is_numbering and np.nanmax(column.rough_numbers) <= distinct <= count / 2
    return distinct <= count / 2


def _role_by_values(column: Column, keeps_numbers: bool) -> str:
    if column.type == "date":
        return "time"
    if keeps_numbers and column.type in ("number", "empty"):
        return "feature"
    if _KEY_HEADING.search(str(column.series.name).strip()) and not _has_fractions(column):
        count, distinct = _counts(column)
        if distinct > max(_FEW_NAMES, count / 2):
            return "id"
        if distinct > FEW_LEVELS:  # Such as a patient's, whose rows belong together.
            return "group" if count == len(column.series) else "ignore"
        return "category"
    if column.type == "number":
        if _is_time_of_day(column):
            return "time"
        is_coded = column.series.dtype == "category"
        could_be_key = keys.could_be_key(column.rough_numbers) or _CLOCK_NAME.fullmatch(column.name)
        role = role_of_numbers(column.rough_numbers, column.name) if could_be_key else "feature"
        return "category" if is_coded and role == "feature" else role
    if column.type == "empty":
        return "category" if column.table.has_header else "feature"
    count, distinct = _counts(column)
    if prose.TEXT_NAMES.fullmatch(column.name) and distinct > min(_MOST_PHRASES, count / 2):
        return "text"
    if distinct <= max(_FEW_NAMES, count / 2):
        return "category"
    return "text" if prose.are_prose(map(str, column.sample)) else "id"


def _is_time_of_day(column: Column) -> bool:
    """`10:14:33` may as well be a duration, unless its name or its order says otherwise."""
    if column.is_native or not re.fullmatch(r"\d\d?:[\d:.]+", str(column.sample[0]).strip()):
        return False
    values = column.rough_numbers
    return bool(_CLOCK_NAME.fullmatch(column.name)) or keys.is_ordered(values[np.isfinite(values)])


def _clock(
    columns: Sequence[Column], roles: Mapping[str, str], chosen: Mapping[str, str]
) -> str | None:
    """The column that orders the rows. A date of birth must not win over a log's own time."""
    merits = {}
    for column in columns:
        role = roles[column.name]
        if role not in ("time", "id"):
            continue
        times = column.times() if column.type in ("date", "number") else np.empty(0)
        times = times[np.isfinite(times)]
        is_time = role == "time" or column.type == "date"
        is_chosen = chosen.get(column.name) == "time"
        if is_chosen and not len(times):
            raise BnnoodError(
                f"Column {column.name} of {column.table.name} holds no dates or numbers, so it "
                "cannot be the time. Write dates as 2024-01-31."
            )
        if len(times) and (is_time or keys.is_running_number(times)):
            merits[column.name] = is_chosen, is_time, keys.is_ordered(times), len(np.unique(times))
    return max(merits, key=merits.__getitem__, default=None)


def _describe(column: Column, role: str) -> ColumnSpec:
    if role == "feature" and column.type in ("text", "list"):
        role = "category"
    spec = ColumnSpec(column.name, role, column.type)
    if column.type == "date" and role != "text":
        return spec._replace(unit=column.date_format())
    if role != "feature":
        return spec
    sizes = np.abs(column.numbers(column.unit))
    size = float(f"{np.median(sizes[sizes > 0]):.1g}") if np.any(sizes > 0) else 0.0
    return spec._replace(unit=column.unit, size=size)


def _are_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) >= 0.99 * len(values)


def _has_fractions(column: Column) -> bool:
    if column.type != "number":
        return False
    return not keys.is_whole(column.rough_numbers[~np.isnan(column.rough_numbers)])


def _counts(column: Column) -> tuple[int, int]:
    """Of the cells that are not gaps, and of their distinct values."""
    if column.is_native:
        return column.series.count(), column.series.nunique()
    codes, levels = column.categories
    return int(np.sum(~np.isnan(codes))), len(levels)
