"""Turn a formula on components into straight-line Python on floats, without NumPy's cost per call."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

OnFloats = Callable[..., list[float]]

EXPRESSIONS: dict[np.ufunc, str] = {
    np.add: "{0} + {1}",
    np.subtract: "{0} - {1}",
    np.multiply: "{0} * {1}",
    np.divide: "{0} / {1}",
    np.negative: "-{0}",
    np.absolute: "abs({0})",
    np.power: "math.pow({0}, {1})",
    np.sqrt: "math.sqrt({0})",
    np.exp: "math.exp({0})",
    np.sin: "math.sin({0})",
    np.cos: "math.cos({0})",
    np.tan: "math.tan({0})",
    np.tanh: "math.tanh({0})",
    np.sign: "1.0 if {0} > 0 else -1.0 if {0} < 0 else 0 * {0}",
    np.maximum: "{0} if {0} > {1} or {0} != {0} else {1}",
    np.minimum: "{0} if {0} < {1} or {0} != {0} else {1}",
}


class Symbol(NDArrayOperatorsMixin):
    """Stands for a number, and writes down what is done with it.

    Args:
        name: Its variable in the program.
        program: Maps each expression so far to the variable that holds it.
    """

    def __init__(self, name: str, program: dict[str, str]) -> None:
        self.name = name
        self.program = program

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in EXPRESSIONS:
            return NotImplemented
        expression = EXPRESSIONS[ufunc].format(*map(_source, operands))
        name = self.program.setdefault(expression, f"v{len(self.program)}")
        return Symbol(name, self.program)

    def __bool__(self) -> bool:
        raise TypeError("a traced formula cannot branch")


def traced(formula: Callable[[list[Any]], Sequence[Any]], size: int) -> OnFloats | None:
    """The formula as a function of `size` floats; None if it branches, or uses more than `EXPRESSIONS`.

    Where NumPy would give infinity or NaN, that function may raise an `ArithmeticError` or a `ValueError`.

    Args:
        formula: A pure function from a list of numbers to some numbers.
        size: The length of that list.
    """
    program: dict[str, str] = {}
    arguments = [f"x{axis}" for axis in range(size)]
    try:
        results = [_source(result) for result in formula([Symbol(name, program) for name in arguments])]
    except Exception:  # a formula need not expect symbols; it still works on numbers
        return None
    lines = [
        f"def on_floats({', '.join(arguments)}):",
        *(f"    {name} = {expression}" for expression, name in program.items()),
        f"    return [{', '.join(results)}]",
    ]
    namespace: dict[str, Any] = {"math": math, "inf": math.inf, "nan": math.nan}
    exec("\n".join(lines), namespace)
    on_floats: OnFloats = namespace["on_floats"]
    return on_floats


def _source(operand: Any) -> str:
    return operand.name if isinstance(operand, Symbol) else f"({float(operand)!r})"
