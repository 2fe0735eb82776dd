"""Do new inputs have the columns, or the parts of an `Output`, that the fitted ones had?"""

from bnnood.data.inputs import Inputs
from bnnood.runtime.errors import BnnoodError, warn

_MOST_NAMED = 6


def check_names(fitted: tuple[str, ...] | None, inputs: Inputs) -> None:
    given = inputs.columns
    if not fitted or not given or tuple(given) == fitted:
        return
    if sorted(fitted) == sorted(given) and len(set(fitted)) == len(fitted):
        return
    missing = [name for name in fitted if name not in given]
    extra = [name for name in given if name not in fitted]
    problems = [f"it lacks {_some(missing)}"] if missing else []
    problems += [f"it adds {_some(extra)}"] if extra else []
    message = (
        f"The columns of {inputs.name} differ from the fitted ones: "
        f"{', and '.join(problems) or 'it has repeated names'}."
    )
    if len(missing) < len(fitted) or len(given) != len(fitted):
        raise BnnoodError(f"{message} Use the same names.")
    if not (all(map(str.isdigit, fitted)) or all(map(str.isdigit, given))):
        warn(f"{message} They share no name, so they are matched by position.")


def require_same_parts(fitted: tuple[int, ...], inputs: Inputs) -> None:
    given = output_widths(inputs)
    if inputs.are_images or given != fitted:
        raise BnnoodError(
            f"The detector was fitted on {_parts(fitted)}, but {inputs.name} has "
            f"{_parts(given)}. Give the same parts, as a bnnood.Output or in an .npz."
        )


def output_widths(inputs: Inputs) -> tuple[int, ...]:
    parts = (inputs.array, inputs.logits, inputs.features)
    return tuple(0 if part is None else part.shape[-1] for part in parts)


def _parts(widths: tuple[int, ...]) -> str:
    names = ("embeddings", "logits", "features")
    named = zip(names, widths, strict=True)
    return " and ".join(f"{name} of width {width}" for name, width in named if width)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
