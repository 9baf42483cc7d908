"""Prints CVXPY trees as Python source, either to build them or to compute their values with NumPy."""

import inspect
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.diag import diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm

from ..atoms import nonzero
from ..atoms.logic import Holds
from ..certificates.constraints import is_equality, sides
from ..certificates.walking import is_perspective, subtrees, walk
from ..graph.notation import Binding, Text, operation, sliced
from ..reading.functions import Spline
from .declarations import Declarations, number
from .derived import Computed
from .draft import OPTIMUM
from .trees import Part, Tree, is_number

# A subtree of more characters than this gets a line of its own: if it is used twice, and otherwise.
LONG_IF_SHARED = 40
LONG = 100
MOST_TERMS = 50  # in a row. Python compiles a longer sum by recursion.

# The functions whose names are not those of their classes.
_FUNCTIONS = {
    "And": "logic.And",
    "Concatenate": "concatenate",
    "GeoMean": "geo_mean",
    "GeoMeanApprox": "geo_mean",
    "Hstack": "hstack",
    "HuberAtom": "huber",
    "MatrixFrac": "matrix_frac",
    "Not": "logic.Not",
    "Or": "logic.Or",
    "Pnorm": "pnorm",
    "PnormApprox": "pnorm",
    "Power": "power",
    "PowerApprox": "power",
    "Prod": "prod",
    "QuadForm": "quad_form",
    "Sum": "sum",
    "Trace": "trace",
    "Vstack": "vstack",
    "Xor": "logic.Xor",
    "diag_mat": "diag",
    "diag_vec": "diag",
}
_BY_NUMPY = {"norm": "np.linalg.norm({1})", "norm1": "np.sum(np.abs({1}))", "sum_squares": "np.sum({0} ** 2)"}
_TAKE_A_LIST = {"hstack", "vstack", "concatenate"}
_IN_NUMPY = {
    "abs",
    "conj",
    "diag",
    "exp",
    "hstack",
    "imag",
    "log",
    "max",
    "min",
    "prod",
    "real",
    "sum",
    "vstack",
}


class Printer:
    """Whatever needs a name of its own goes into `lines`, or into the declarations.

    If it `computes`, variables and Parameters stand for their values. If it `is_inline`, it adds no lines.
    """

    def __init__(
        self, declarations: Declarations, parts: Iterable[Part], computes: bool = False, is_inline: bool = False
    ) -> None:
        self._is_inline = is_inline
        self.declarations = declarations
        self.computes = computes
        self.lines: list[str] = []
        self._uses = Counter(id(arg) for node in subtrees(parts) for arg in node.args)
        self._texts: dict[int, Text] = {}
        self._numeric: set[int] = set()  # the nodes whose text is an array, and no CVXPY expression
        self._kept_alive: list[Tree] = []

    def __call__(self, part: Part) -> str:
        return self._constraint(part) if isinstance(part, cp.Constraint) else str(self._text(part))

    def _constraint(self, constraint: cp.Constraint) -> str:
        pair = sides(constraint)
        if isinstance(constraint, Spline):  # only an explanation shows one
            values, measure = map(self._text, constraint.args)
            return f"some function has the values {values}, and {measure} of order {constraint.penalty.order}"
        if isinstance(constraint, cp.PSD):
            return f"{self._symbolic(constraint.args[0])} >> 0"
        if pair is None:
            return str(self._call(constraint, [self._text(arg) for arg in constraint.args]))
        left, right = _broadcast(pair)
        if is_equality(constraint):
            return f"{self._symbolic(left) if right.is_constant() else self._text(left)} == {self._text(right)}"
        if left.is_constant():
            return f"{self._symbolic(right)} >= {self._text(left)}"
        return f"{self._text(left)} <= {self._text(right)}"

    def _symbolic(self, tree: Tree) -> Text:
        text = self._text(tree)
        return Text(f"cp.Constant({text})") if id(tree) in self._numeric else text

    def _text(self, tree: Tree) -> Text:
        for node in walk([tree], self._texts, _operands):
            self._kept_alive.append(node)
            operands = _operands(node)
            is_data = all(map(self._is_array, operands)) if operands else isinstance(node, cp.Constant)
            if self.computes or is_data:
                self._numeric.add(id(node))
            text = self._atom(node, [self._operand(arg, node) for arg in operands]) if operands else self._leaf(node)
            is_long = len(text.words) > {0: np.inf, 1: LONG}.get(self._uses[id(node)], LONG_IF_SHARED)
            is_costly = isinstance(node, Computed) and self._uses[id(node)] > 1
            self._texts[id(node)] = (
                self._named(text) if (is_long or is_costly) and operands and not self._is_inline else text
            )
        return self._texts[id(tree)]

    def _is_array(self, tree: Tree) -> bool:
        return id(tree) in self._numeric and not self.declarations.is_sparse(tree)

    def _operand(self, tree: Tree, atom: Tree) -> Text:
        """NumPy's functions do not take a sparse matrix, and SciPy's operators are not all CVXPY's."""
        text = self._texts[id(tree)]
        if not self.declarations.is_sparse(tree):
            return text
        if self.computes:
            is_applied = type(atom) is MulExpression and not all(map(self.declarations.is_sparse, atom.args))
            return text if is_applied else Text(f"{text}.toarray()")
        return Text(f"cp.Constant({text})") if all(id(arg) in self._numeric for arg in _operands(atom)) else text

    def _named(self, text: Text) -> Text:
        name = self.declarations.identifiers.take("term")
        self.lines.append(f"{name} = {text}")
        return Text(name)

    def _leaf(self, leaf: Tree) -> Text:
        if leaf is OPTIMUM:
            return Text("problem.value")
        if isinstance(leaf, cp.Constant):
            return self.declarations.data(leaf.value, getattr(leaf, "_name", None))
        name = self.declarations.leaf(leaf)
        if not self.computes:
            return Text(name)
        if leaf.sparse_idx is not None:
            return Text(f"{name}.value_sparse.toarray()")
        is_sparse = leaf.attributes["diag"] and isinstance(leaf, cp.Variable)
        return Text(f"{name}.value.toarray()" if is_sparse else f"{name}.value")

    def _atom(self, atom: Tree, args: list[Text]) -> Text:
        first = args[0]
        is_numeric = id(atom) in self._numeric
        match atom:
            case AddExpression():
                return _sum(args)
            case NegExpression():
                return _negated(first)
            case cp.multiply() if is_numeric or any(not arg.shape for arg in _operands(atom)):
                return operation(first, "*", args[1])
            case MulExpression() if not isinstance(atom, cp.multiply):
                return operation(first, "@" if all(arg.shape for arg in atom.args) else "*", args[1])
            case DivExpression():
                return operation(first, "/", args[1])
            case Promote() if first.words in ("0", "1"):
                return Text(f"np.{'ones' if first.words == '1' else 'zeros'}({_shape(atom.shape)})")
            case Promote():
                return operation(first, "*", Text(f"np.ones({_shape(atom.shape)})"))
            case index() | special_index():
                key = getattr(atom, "_orig_key", atom.key)
                return Text(f"{first.within(Binding.ATOM)}[{self._key(key)}]")
            case cp.transpose() if atom.axes is None or list(atom.axes) == [1, 0]:
                return Text(f"{first.within(Binding.ATOM)}.T")
            case cp.reshape() if atom.ndim == 1 and atom.shape == atom.args[0].shape:
                return first
            case cp.reshape():
                return _reshaped(first, atom, is_numeric)
            case Power() if isinstance(atom.p, cp.Constant) and (is_numeric or _is_approximate(atom)):
                return _power(first, float(atom.p.value), is_numeric)
            case nonzero() if self.computes:
                return Text(f"np.where({first} != 0, 1.0, 0.0)")
            case Holds() if self.computes:
                return Text(f"np.where({first} {atom.relation} {args[1]}, 1.0, 0.0)")
            case Holds():
                return Text(f"{self.declarations.spelling('holds', Holds)}({first} {atom.relation} {args[1]})")
            case cp.sign() if is_numeric:  # CVXPY's sign of zero is -1
                return Text(f"np.where({first} > 0, 1.0, -1.0)")
            case Vstack() if not is_numeric and all(text.words.startswith("cp.hstack([") for text in args):
                if all(isinstance(row, Hstack) for row in atom.args):
                    rows = (text.words.removeprefix("cp.hstack(").removesuffix(")") for text in args)
                    return Text(f"cp.bmat([{', '.join(rows)}])")
            case Computed():
                return Text(f"{self.declarations.function(atom.function)}({', '.join(map(str, args))})")
        return self._call(atom, args)

    def _call(self, node: Part, args: list[Text]) -> Text:
        """A function's name, its arguments, and whichever of its other data are not the defaults."""
        name = _FUNCTIONS.get(type(node).__name__, type(node).__name__)
        options = self._options(node)
        if isinstance(node, cp.quad_over_lin) and is_number(node.args[1], 1):
            name, args = "sum_squares", args[:1]
        elif isinstance(node, Pnorm) and node.p == 2 and (node.args[0].ndim < 2 or node.axis is not None):
            name = "norm"
        elif isinstance(node, cp.gmatmul):
            args, options = [self._text(node.A), *args], []
        elif is_perspective(node) and all(isinstance(arg, cp.Variable) for arg in node.args):
            name, args = "perspective", [self._text(node.f), args[0]]
            options = [] if node.f_recession is None else [self(node.f_recession)]
        elif type(node).__name__ in ("Power", "Pnorm", "GeoMean"):
            options.append("approx=False")
        listed = ", ".join(map(str, args))
        arguments = ", ".join([f"[{listed}]" if name in _TAKE_A_LIST else listed, *options])
        if id(node) in self._numeric and name in _IN_NUMPY:
            return Text(f"np.{name}({arguments})")
        if self.computes and name in _BY_NUMPY and not options and node.args[0].is_real():
            return Text(_BY_NUMPY[name].format(args[0].within(Binding.ATOM), args[0]))
        text = f"{self.declarations.spelling(name, type(node))}({arguments})"
        if self.computes:
            return Text(f"{text}.value")
        self._numeric.discard(id(node))
        return Text(text)

    def _options(self, node: Part) -> list[str]:
        if type(node).__name__ == "Concatenate":
            return [f"axis={node.axis}"]
        data = node.get_data() or []
        if is_perspective(node):
            return list(map(self._literal, data))
        declared = list(inspect.signature(type(node)).parameters.values())[len(node.args) :]
        pairs = zip(declared, data[:-1] if isinstance(node, cp.Constraint) else data)
        shown = ((each.name, self._literal(item), self._literal(each.default)) for each, item in pairs)
        return [f"{name}={text}" for name, text, default in shown if text != default]

    def _literal(self, item: Any) -> str:
        if isinstance(item, cp.Expression):
            return self(item)
        if isinstance(item, np.ndarray):
            return str(self.declarations.data(item))
        if isinstance(item, tuple | list):
            items = ", ".join(map(self._literal, item))
            return f"[{items}]" if isinstance(item, list) else f"({items}{',' if len(item) == 1 else ''})"
        if isinstance(item, Fraction | float | np.number):
            return str(number(item))
        return f'"{item}"' if item in ("C", "F") else repr(item)

    def _key(self, key: Any) -> str:
        if isinstance(key, tuple):
            return ", ".join(map(self._key, key)) or "()"
        if isinstance(key, slice):
            return sliced(key)
        if key is Ellipsis:
            return "..."
        return self._literal(np.asarray(key) if isinstance(key, list | range) else key)


def _operands(node: Tree) -> list[Tree]:
    """The arguments, without the repeating and the flattening that CVXPY will do again."""
    if isinstance(node, AddExpression | cp.multiply | DivExpression | cp.maximum | cp.minimum):
        return _broadcast(node.args)
    if isinstance(node, Hstack | diag_vec):
        is_flattened = [isinstance(arg, cp.reshape) and arg.ndim == 1 and arg.args[0].ndim < 2 for arg in node.args]
        keeps_vector = isinstance(node, Hstack) or node.args[0].size > 1
        return [arg.args[0] if flat and keeps_vector else arg for arg, flat in zip(node.args, is_flattened)]
    return node.args


def _broadcast(trees: Sequence[Tree]) -> list[Tree]:
    shapes = {tree.shape for tree in trees if not isinstance(tree, Promote)}
    return [tree.args[0] if isinstance(tree, Promote) and tree.shape in shapes else tree for tree in trees]


def _sum(terms: list[Text]) -> Text:
    if len(terms) > MOST_TERMS:
        return Text("sum([\n" + "".join(f"    {term},\n" for term in terms) + "])")
    first, *others = [term.words for term in terms if term.words not in ("0", "-0")] or ["0"]
    return Text(first + "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in others), Binding.SUM)


def _negated(text: Text) -> Text:
    is_negative = text.binding == Binding.PRODUCT and text.words[0] == "-"
    return Text(text.words[1:] if is_negative else f"-{text.within(Binding.PRODUCT)}", Binding.PRODUCT)


def _is_approximate(atom: Tree) -> bool:
    return type(atom).__name__.endswith("Approx")


def _power(base: Text, exponent: float, is_numeric: bool) -> Text:
    if exponent == 0.5:
        return Text(f"{'np' if is_numeric else 'cp'}.sqrt({base})")
    if exponent == -1:
        return operation(Text("1"), "/", base) if is_numeric else Text(f"cp.inv_pos({base})")
    return Text(f"{base.within(Binding.ATOM)} ** {number(exponent)}", Binding.POWER)


def _reshaped(text: Text, atom: Tree, is_numeric: bool) -> Text:
    if is_numeric:
        order = "" if atom.order == "C" else ', order="F"'
        return Text(f"np.reshape({text}, {_shape(atom.shape)}{order})")
    if atom.ndim == 1:
        return Text(f'cp.vec({text}, order="{atom.order}")')
    return Text(f'cp.reshape({text}, {_shape(atom.shape)}, order="{atom.order}")')


def _shape(shape: tuple[int, ...]) -> str:
    return str(int(shape[0]) if len(shape) == 1 else tuple(map(int, shape)))
