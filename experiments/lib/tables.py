"""Rows of results as Markdown tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]


def grouped(rows: Sequence[Row], keys: Sequence[str]) -> list[list[Row]]:
    """The rows that agree on `keys`, in the order in which they first appear."""
    groups: dict[tuple, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.get(key) for key in keys), []).append(row)
    return list(groups.values())


def over_seeds(rows: Sequence[Row], keys: Sequence[str]) -> list[Row]:
    """For each value of `keys`, the mean of every float field, and its standard deviation."""
    summaries = []
    for group in grouped(rows, keys):
        summary = {key: group[0][key] for key in keys} | {"seeds": len(group)}
        for field in (field for field, value in group[0].items() if isinstance(value, float)):
            values = [row[field] for row in group if field in row]
            summary.setdefault(field, float(np.mean(values)))
            summary |= {f"{field}_error": float(np.std(values, ddof=1))} if values[1:] else {}
        summaries.append(summary)
    return summaries


def markdown_table(rows: Sequence[Row], columns: dict[str, str]) -> str:
    """`columns` maps fields to headings. Fractions are shown as percentages."""

    def cell(row: Row, field: str) -> str:
        if not isinstance(row.get(field), float):
            return str(row.get(field, "-"))
        error = f" ± {100 * row[f'{field}_error']:.1f}" if f"{field}_error" in row else ""
        return f"{100 * row[field]:.1f}{error}"

    lines = [list(columns.values()), ["---"] * len(columns)]
    lines += [[cell(row, field) for field in columns] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
