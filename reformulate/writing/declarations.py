"""The top of a script: its imports, its data, its variables and Parameters, and the functions that it needs."""

import inspect
from collections.abc import Callable
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, dense
from ..graph.notation import Binding, Text
from .derived import DerivedParameter
from .identifiers import Identifiers
from .trees import Tree, attributes_of

WIDTH = 110


class Declarations:
    """Each thing is declared when it is first asked for. `formula` prints a tree, or else its value."""

    def __init__(self, formula: Callable[["Declarations", Tree, bool], str], most_numbers: int) -> None:
        self._most_numbers = most_numbers
        self.identifiers = Identifiers()
        self.imports = ["import cvxpy as cp"]
        self.functions: list[str] = []
        self.arrays: list[str] = []
        self.parameters: dict[str, str] = {}  # the line for each name
        self.variables: dict[str, str] = {}
        self.given: dict[str, Any] = {}  # what is read by name
        self.names: dict[int, str] = {}  # of the variables and Parameters, by their ids
        self._formula = formula
        self._known: dict[object, str] = {}

    def leaf(self, leaf: cp.Variable | cp.Parameter) -> str:
        if leaf.id not in self.names:
            self.names[leaf.id] = self.identifiers.take(leaf.name())
        name = self.names[leaf.id]
        lines = self.variables if isinstance(leaf, cp.Variable) else self.parameters
        if name not in lines:
            lines[name] = f"{name} = {self._construction(leaf, name)}"
        return name

    def _construction(self, leaf: cp.Variable | cp.Parameter, name: str) -> str:
        shape = tuple(map(int, leaf.shape))
        arguments = [str(shape[0] if len(shape) == 1 else shape)] if shape else []
        arguments.append(f'name="{name}"')
        arguments += [f"{key}={self._attribute(value)}" for key, value in attributes_of(leaf).items()]
        if isinstance(leaf, DerivedParameter):
            return f"cp.CallbackParam(lambda: {self._formula(self, leaf.formula, True)}, {', '.join(arguments)})"
        if isinstance(leaf, cp.Parameter):
            return f"cp.Parameter({', '.join(arguments)}, value={self.data(leaf.value, f'{name}_value')})"
        return f"cp.Variable({', '.join(arguments)})"

    def _attribute(self, value: Any) -> str:
        if isinstance(value, bool) or value is None:
            return str(value)
        if isinstance(value, cp.Expression):
            return self._formula(self, value, False)
        if isinstance(value, list | tuple):
            items = ", ".join(map(self._attribute, value))
            return f"[{items}]" if isinstance(value, list) else f"({items},)"
        return self._array(value, "bound") if sp.issparse(value) else str(self.data(value))

    def is_sparse(self, tree: Tree) -> bool:
        """Whether it is declared as a sparse matrix. A small one is written out."""
        return isinstance(tree, cp.Constant) and sp.issparse(tree.value) and tree.size > self._most_numbers

    def data(self, values: Any, wanted: str | None = None) -> Text:
        """A number as it is, and an array by its name."""
        if not np.ndim(values):
            return number(np.asarray(values).item())
        if sp.issparse(values) and np.prod(values.shape) <= self._most_numbers:
            values = dense(values)
        if not sp.issparse(values) and wanted is None and (pattern := _pattern(np.asarray(values))):
            return Text(pattern)
        key = (id(values),) if sp.issparse(values) else (values.shape, values.dtype, values.tobytes(), wanted)
        if key not in self._known:
            self._known[key] = self._array(values, wanted)
        return Text(self._known[key])

    def _array(self, values: Any, wanted: str | None) -> str:
        is_index = values.dtype.kind in "iub"
        name = self.identifiers.take_for_data(wanted or ("index" if is_index else "c" if values.ndim == 1 else "A"))
        if sp.issparse(values):
            self.given[name] = sp.csr_array(values, copy=True)
        elif values.size > self._most_numbers:
            self.given[name] = values.copy()
        else:
            self.arrays.append(_written_out(f"{name} = np.array(", values) + ")")
        return name

    def function(self, function: Callable[..., Any]) -> str:
        """A standalone function is copied. Any other is read by name, like data."""
        if function not in self._known:
            name = self._known[function] = self.identifiers.take_for_data(getattr(function, "__name__", "way_back"))
            if getattr(function, "is_standalone", False):
                self.functions.append(_source(function, name))
            else:
                self.given[name] = function
        return self._known[function]

    def spelling(self, name: str, cls: type) -> str:
        """How a script refers to one of CVXPY's functions, or else to this class."""
        if cls.__module__.startswith("cvxpy") and reduce(
            lambda where, part: getattr(where, part, None), name.split("."), cp
        ):
            return f"cp.{name}"
        if cls.__module__.startswith("reformulate"):
            self.imports = [*dict.fromkeys([*self.imports, "import reformulate as rf"])]
            return f"rf.{name}"
        if cls not in self._known:
            own = self._known[cls] = self.identifiers.take(cls.__name__)
            self.imports.append(
                f"from {cls.__module__} import {cls.__name__}" + (f" as {own}" if own != cls.__name__ else "")
            )
        return self._known[cls]


def number(value: Any) -> Text:
    if isinstance(value, complex):
        return Text(repr(value), Binding.ATOM if repr(value)[0] != "-" else Binding.PRODUCT)
    value = float(value)
    if not np.isfinite(value):
        words = {np.inf: "np.inf", -np.inf: "-np.inf"}.get(value, "np.nan")
    else:
        words = str(int(value)) if value % 1 == 0 and abs(value) < 1e15 else repr(value)
    return Text(words, Binding.PRODUCT if value < 0 else Binding.ATOM)


def _pattern(values: Array) -> str | None:
    """The NumPy call that makes this array, if it is that simple."""
    if values.dtype.kind != "f":
        return None
    shape = values.shape[0] if values.ndim == 1 else values.shape
    for name, entry in (("zeros", 0), ("ones", 1)):
        if np.all(values == entry):
            return f"np.{name}({shape})"
    if values.ndim == 2 and len(values) == values.shape[1] and np.array_equal(values, np.eye(len(values))):
        return f"np.eye({len(values)})"
    return None


def _written_out(prefix: str, values: Array) -> str:
    def entry(value: Any) -> str:
        return repr(np.asarray(value).item()) if np.isfinite(value) else str(number(value))

    on_one_line = str(np.vectorize(entry, otypes=[object])(values).tolist()).replace("'", "")
    if len(prefix + on_one_line) < WIDTH:
        return prefix + on_one_line
    return prefix + np.array2string(
        values, WIDTH, separator=", ", prefix=prefix, formatter={"all": entry}, threshold=values.size
    )


def _source(function: Callable[..., Any], name: str) -> str:
    """Without its decorator and its annotations, which would need more imports."""
    lines = inspect.getsource(function).splitlines()
    first_of_body = next(place for place, line in enumerate(lines) if line.endswith(":")) + 1
    return "\n".join([f"def {name}({', '.join(inspect.signature(function).parameters)}):", *lines[first_of_body:]])
