"""YAML to plain data, with the line of every key. What could be misread is refused."""

import itertools
import re
from typing import Any

import yaml

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias expanded."""

_TAG = "tag:yaml.org,2002:"
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_WITH_COMMA = re.compile(r"[-+]?[0-9][0-9.]*(?:,[0-9][0-9.]*)+(?:[eE][-+]?[0-9]+)?")


class Unreadable(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")
        self.line = line
        self.message = message


def read_document(content: bytes) -> tuple[Any, dict[str, int]]:
    """The data, and the line of each dotted key."""
    try:
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):  # first, since the composer would overflow the C stack
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _at(event, f"nested more than {MAX_DEPTH} levels deep")
        root = yaml.compose(content, yaml.CSafeLoader)
        reader = _Reader()
        return root and reader.read(root, ()), reader.lines
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise Unreadable(line, f"{error.reason}; save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        text = b"".join(content.splitlines()[line : line + 1])
        before, no_break_space, _ = content.partition(_NO_BREAK_SPACE)
        found = before.count(b"\n")
        if no_break_space and found <= line:
            raise Unreadable(
                line + 1, f"{error.problem}; line {found + 1} has a no-break space, so retype it"
            ) from None
        if b"\t" in text:
            raise Unreadable(line + 1, "YAML allows no tab here; use spaces") from None
        begun = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        hint = "; inside {...} or [...], put a ${reference} in quotes" if b"${" in text else ""
        raise Unreadable(line + 1, f"{error.problem}{begun}{hint}") from None


def read_value(text: str) -> Any:
    return read_document(text.encode(errors="surrogateescape"))[0]


def _at(place: Any, message: str) -> Unreadable:
    return Unreadable(place.start_mark.line + 1, message)


class _Reader:
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self._values = 0

    def read(self, node: yaml.Node, path: tuple[str, ...]) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(path) > MAX_DEPTH:
            raise _at(node, f"aliases expand to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node)
        if node.tag not in (_TAG + "map", _TAG + "seq"):
            raise _at(node, f"the tag {node.tag} has no meaning in a suite")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        _refuse_commas_in_list(node.value)
        return [self._inner(item, item, (*path, str(index))) for index, item in enumerate(node.value)]

    def _inner(self, place: yaml.Node, node: yaml.Node, path: tuple[str, ...]) -> Any:
        self.lines[".".join(part for part in path if part != "<<")] = place.start_mark.line + 1
        return self.read(node, path)

    def _mapping(self, node: yaml.MappingNode, path: tuple[str, ...]) -> dict[str, Any]:
        """Keys are always text, so that `off` or `10` can be a label."""
        for (_, value), (key, _) in itertools.pairwise(node.value):
            if _could_be_one_number(value, key):
                raise _comma(value, f"{value.value},{key.value}")
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _at(key, "a key must be a name")
            if key.tag == _TAG + "merge":
                given = self.read(value, (*path, "<<"))
                for base in given if isinstance(given, list) else [given]:
                    if not isinstance(base, dict):
                        raise _at(key, "<< takes a mapping, or a list of them")
                    merged = base | merged
            elif key.value in own:
                first = next(other for other, _ in node.value if other.value == key.value).start_mark.line + 1
                raise _at(key, f"duplicate key '{key.value}', first given on line {first}")
            else:
                own[key.value] = self._inner(key, value, (*path, key.value))
        return merged | own


def _scalar(node: yaml.ScalarNode) -> Any:
    """Numbers are decimal, in any usual spelling. YAML 1.1 would read 010 as 8, 1:30 as 90 and 4e5 as text."""
    text = node.value
    tag = node.tag.removeprefix(_TAG)
    if tag not in ("str", "int", "float", "bool", "null", "timestamp", "value", "merge"):
        raise _at(node, f"the tag {node.tag} has no meaning in a suite")
    if node.style:
        return text
    if _WITH_COMMA.fullmatch(text):
        raise _comma(node, text)
    if _FLOAT.fullmatch(text):
        return int(text) if _INTEGER.fullmatch(text) and len(text) < 100 else float(text)
    if re.fullmatch(r"[-+]?\.(inf|nan)", text.lower()):
        return float(text.replace(".", ""))
    if tag == "bool":
        return yaml.SafeLoader.bool_values.get(text.lower(), text)
    return None if tag == "null" else text


def _comma(node: yaml.Node, text: str) -> Unreadable:
    return _at(
        node,
        f"'{text}' is ambiguous; write a number as 1.5 or 1500, with no comma, and a list as [1, 5], "
        "with a space after each comma",
    )


def _touch(left: yaml.Node, right: yaml.Node) -> bool:
    """Whether only a comma stands between them."""
    return (left.end_mark.line, left.end_mark.column + 1) == (right.start_mark.line, right.start_mark.column)


def _could_be_one_number(left: yaml.Node, right: yaml.Node) -> bool:
    plain = all(isinstance(node, yaml.ScalarNode) and not node.style for node in (left, right))
    return plain and _touch(left, right) and bool(_WITH_COMMA.fullmatch(f"{left.value},{right.value}"))


def _refuse_commas_in_list(items: list[yaml.Node]) -> None:
    """[1,5] is two numbers, and so is [0.1,0.2]. In [0,5, 1,5] and [0,05], the commas may be decimal ones."""
    pairs = list(itertools.pairwise(items))
    spaced = not all(itertools.starmap(_touch, pairs))
    for left, right in pairs:
        whole = _could_be_one_number(left, right) and "." not in left.value + right.value
        if whole and (spaced or re.match("0[0-9]", right.value)):
            raise _comma(left, f"{left.value},{right.value}")
