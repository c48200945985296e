"""Static analysis of a Python file: its normalised syntax tree, imports and input paths."""

import ast
import re
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

from conspec_repro.errors import UserError

ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w./-]*")  # module:attribute, or module:Id-v0
READER_NAME = re.compile(r"open|read(_\w+)?|load(_\w+|txt)?|from(_\w+|file)|genfromtxt|imread")
WRITE_MODE = re.compile(r"[wax][bt+]*")


def parse_source(content: bytes, path: Path) -> ast.Module:
    """Return the syntax tree without docstrings. Its `ast.unparse` ignores comments, layout and line endings."""
    try:
        tree = ast.parse(content, path)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        has_body = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        if has_body and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def find_imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield the dotted names that may be modules which `tree` imports. Relative imports resolve in `package`."""
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom() if node.level <= len(package.split(".")) * bool(package):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Call(args=[ast.Constant(value=str(name)), *_]) if _get_function_name(node) == "import_module":
                yield resolve_name(name, package) if package else name.lstrip(".")
            case ast.Constant(value=str(text)) if entry_point := ENTRY_POINT.fullmatch(text):
                yield entry_point[1]


def find_input_paths(tree: ast.Module) -> Iterator[Path]:
    """Yield the literal paths in calls that read a file, such as `open` and `np.load`, and in their variables."""
    assigned_values: dict[str, ast.expr] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                assigned_values[ast.unparse(target)] = value
            case ast.arguments(args=arguments, defaults=defaults):
                names = [argument.arg for argument in arguments]
                assigned_values |= dict(zip(names[::-1], defaults[::-1], strict=False))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and READER_NAME.fullmatch(_get_function_name(node)):
            literals = list(_find_literals(node, assigned_values))
            if not any(map(WRITE_MODE.fullmatch, literals)):
                # Consecutive literals may be the components of one path, as in `root / "maps" / "a.txt"`.
                spans = ((start, stop) for start in range(len(literals)) for stop in range(start + 1, start + 5))
                yield from (Path(*literals[start:stop]) for start, stop in spans)


def _find_literals(node: ast.AST, assigned_values: dict[str, ast.expr]) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.Name | ast.Attribute) and (name := ast.unparse(node)) in assigned_values:
        other_values = {key: value for key, value in assigned_values.items() if key != name}
        yield from _find_literals(assigned_values[name], other_values)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _find_literals(child, assigned_values)


def _get_function_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")
