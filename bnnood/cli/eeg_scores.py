"""SzCORE's scores, as tables for the terminal."""

from typing import Any

from bnnood.cli.messages import printable

_BY_PATIENT = (
    ("event", "sensitivity", "10.2f"),
    ("event", "precision", "11.2f"),
    ("event", "f1", "7.2f"),
    ("event", "false_alarms_per_day", "13.1f"),
    ("sample", "sensitivity", "13.2f"),
    ("sample", "precision", "11.2f"),
    ("sample", "f1", "7.2f"),
)


def print_scores(scores: dict[str, Any]) -> None:
    print(f"Recordings: {scores['recordings']}. Means over patients: {scores['patients']}.")
    print(f"{'':8}{'sensitivity':>12}{'precision':>11}{'F1':>8}{'false alarms a day':>22}")
    for kind, unit in (("sample", "seconds"), ("event", "events")):
        row = "{sensitivity:12.3f}{precision:11.3f}{f1:8.3f}{false_alarms_per_day:14.1f}"
        print(f"{kind:8}{row.format(**scores[kind])} {unit}".replace("nan", "n/a"))
    print("A mean leaves out patients with no such score: precision, those with no detection.")
    print(f"Median latency: {scores['latency']:g} s.".replace("nan s", "n/a"))


def print_by_patient(scores: dict[str, Any]) -> None:
    def line(name: str, own: dict[str, Any], suffix: str = "") -> None:
        cells = (format(own[kind][measure + suffix], form) for kind, measure, form in _BY_PATIENT)
        print(f"{printable(name):16}" + "".join(cells).replace("nan", "n/a"))

    print(f"{'':16}{'events':>10}{'false alarms':>31}{'seconds':>13}")
    print(f"{'':16}{'found':>10}{'precision':>11}{'F1':>7}{'a day':>13}", end="")
    print(f"{'found':>13}{'precision':>11}{'F1':>7}")
    for patient, own in scores["by_patient"].items():
        line(patient, own)
    line("mean", scores)
    line("its spread (SD)", scores, "_std")
    line('"always"', scores["always"])
    line('"never"', scores["never"])
