"""Walking a method's syntax tree without the branches that its instance's constructor arguments disable."""

import ast
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

UNKNOWN = object()
COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}


def get_constructor_options(instance: Any) -> dict[str, str | bool | None]:
    """Return the string, boolean and None attributes of `instance` that are named like a constructor parameter."""
    constructors = [vars(cls).get("__init__") for cls in type(instance).__mro__]
    signatures = map(inspect.signature, filter(inspect.isfunction, constructors))
    names = {name for signature in signatures for name in signature.parameters}
    attributes = getattr(instance, "__dict__", {})
    return {
        name: value
        for name, value in attributes.items()
        if name.lstrip("_") in names and isinstance(value, str | bool | None)
    }


def walk_reachable_nodes(node: ast.AST, options: dict[str, Any]) -> Iterator[ast.AST]:
    """Like `ast.walk`, but skip the branches that are never taken while `self` has the attributes in `options`."""
    yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.If | ast.IfExp) and (condition := _evaluate(node.test, options)) is not UNKNOWN:
        branch = node.body if condition else node.orelse
        children = [*branch] if isinstance(branch, list) else [branch]
    for child in children:
        yield from walk_reachable_nodes(child, options)


def _evaluate(node: ast.AST, options: dict[str, Any]) -> Any:
    """Return the value of the expression `node`, or UNKNOWN. For `and` and `or`, only its truth value is right."""
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return options.get(name, UNKNOWN)
        case ast.Tuple(elts=elements) | ast.List(elts=elements) | ast.Set(elts=elements):
            values = tuple(_evaluate(element, options) for element in elements)
            return UNKNOWN if UNKNOWN in values else values
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            result = _evaluate(operand, options)
            return UNKNOWN if result is UNKNOWN else not result
        case ast.Compare(left=left, ops=[comparison], comparators=[right]) if type(comparison) in COMPARISONS:
            values = _evaluate(left, options), _evaluate(right, options)
            is_substring_test = isinstance(comparison, ast.In | ast.NotIn) and not isinstance(values[1], tuple)
            return UNKNOWN if UNKNOWN in values or is_substring_test else COMPARISONS[type(comparison)](*values)
        case ast.BoolOp(op=connective, values=operands):
            values = tuple(_evaluate(operand, options) for operand in operands)
            deciding_value = isinstance(connective, ast.Or)
            if any(value is not UNKNOWN and bool(value) == deciding_value for value in values):
                return deciding_value
            return UNKNOWN if UNKNOWN in values else not deciding_value
    return UNKNOWN
