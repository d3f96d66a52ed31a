"""What a Python file says, apart from how it is written."""

import ast
import functools
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shieldbench.digests import digest

LONGEST_FILE_NAME = 255


@dataclass(frozen=True)
class Syntax:
    digest: str
    """The same whatever the comments, docstrings and layout, and under every version of Python."""
    imports: frozenset[str]
    """Also those inside functions. `from a import b` gives `a` and `a.b`."""
    texts: frozenset[str]
    """The string literals that could name a file."""


@functools.cache
def parse(source: bytes, package: str = "") -> Syntax:
    """Raises SyntaxError.

    Args:
        source: A file's content.
        package: What its relative imports refer to.
    """
    tree = ast.parse(source)
    texts: set[str] = set()
    plain = _plain(tree, texts)
    names = {text for text in texts if "." in text and len(text) <= LONGEST_FILE_NAME and text.isprintable()}
    return Syntax(digest(ascii(plain).encode()), frozenset(_imports(tree, package)), frozenset(names))


def _plain(node: Any, texts: set[str]) -> Any:
    """Nested lists. Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return [_plain(item, texts) for item in node if not _says_nothing(item)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Constant):
        if isinstance(node.value, str):
            texts.add(node.value)
        return ("constant", node.value)
    if isinstance(node, ast.JoinedStr):  # some versions put empty texts between its values
        parts = [part for part in node.values if not (isinstance(part, ast.Constant) and part.value == "")]
        return ["JoinedStr", _plain(parts, texts)]
    fields = ((name, _plain(value, texts)) for name, value in sorted(ast.iter_fields(node)))
    return [type(node).__name__, *((name, value) for name, value in fields if not _is_empty(value))]


def _is_empty(field: Any) -> bool:
    return field is not False and field in (None, [], 0)


def _says_nothing(node: Any) -> bool:
    """A docstring, or the `pass` that stands in for one."""
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
    return is_text or isinstance(node, ast.Pass)


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        if package or not node.level:
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
    else:
        for_types_only = isinstance(node, ast.If) and ast.unparse(node.test) in (
            "TYPE_CHECKING",
            "typing.TYPE_CHECKING",
        )
        for child in node.orelse if isinstance(node, ast.If) and for_types_only else ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, package)
