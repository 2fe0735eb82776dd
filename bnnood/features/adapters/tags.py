"""Values from inside a JAX function, even from under its `jit` and `remat`.

A Python variable cannot carry a value out of those. So values are tagged in the traced program,
which is then run with those two transformations opened up.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.ad_checkpoint import checkpoint_name
from jax.extend import core

_PREFIX = "bnnood "
_OPENED = ("jit", "pjit", "remat2", "checkpoint")
_trace_identity = jax.make_user_context(None)
"""While it is set, `jit` cannot reuse a trace that was made without the tags."""

Tagged = list[tuple[str, jax.Array]]


def tag(value: jax.Array, label: str) -> None:
    checkpoint_name(value, _PREFIX + label)


def run_tagged(function: Callable[[], Any]) -> tuple[Any, Tagged]:
    """What the function returns, and each tagged value with its label, in order."""
    with _trace_identity(object()):
        program, shapes = jax.make_jaxpr(function, return_shape=True)()
    tagged: Tagged = []
    results = _run(program, [], tagged)
    return jax.tree.unflatten(jax.tree.structure(shapes), results), tagged


def _run(program: Any, arguments: Sequence[Any], tagged: Tagged) -> list[Any]:
    jaxpr = getattr(program, "jaxpr", program)
    known = dict(zip(jaxpr.constvars, getattr(program, "consts", ()), strict=True))
    known |= zip(jaxpr.invars, arguments, strict=True)

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        values = [read(atom) for atom in equation.invars]
        if _is_tag(equation):
            tagged.append((equation.params["name"].removeprefix(_PREFIX), values[0]))
            results = values
        elif _holds_tags(equation):
            results = _run(equation.params["jaxpr"], values, tagged)
        else:
            variables = list({x: None for x in equation.invars if not isinstance(x, core.Literal)})
            alone = jaxpr.replace(
                constvars=[], invars=variables, outvars=equation.outvars, eqns=[equation]
            )
            results = core.jaxpr_as_fun(core.ClosedJaxpr(alone, []))(*map(read, variables))
        known |= zip(equation.outvars, results, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _is_tag(equation: Any) -> bool:
    return equation.primitive.name == "name" and equation.params["name"].startswith(_PREFIX)


def _holds_tags(equation: Any) -> bool:
    if equation.primitive.name not in _OPENED:
        return False
    return any(_is_tag(inner) or _holds_tags(inner) for inner in equation.params["jaxpr"].eqns)
