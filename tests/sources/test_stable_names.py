"""What may change in the code without breaking a stored result, shifting a stream or rerunning a job."""

import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shieldbench as sb
from shieldbench import registry
from shieldbench.contracts.streams import stream
from shieldbench.contracts.tags import class_with, tag_of
from shieldbench.execution.keys import fingerprints
from shieldbench.planning.graph import Builder, Node
from shieldbench.sources import syntax
from shieldbench.store import format_1
from shieldbench.store.codec import decode, encode

LEARNER = '''
"""A module."""
from dataclasses import dataclass
import shieldbench as sb

@sb.stored_as("tests.drawn")
@dataclass(frozen=True)
class Drawn(sb.Policy):
    """A product."""
    action: sb.Array
    """An attribute."""
    def __call__(self, x):  # a comment
        return self.action

class Draw(sb.Learner, name="draw"):
    def build(self, rng: sb.Rng) -> sb.Policy:
        """A method."""
        return Drawn(rng.random(3))
'''
SAMPLE = b'''
import os
class A(B, key=1):
    """Words."""
    def f(self, a, /, b=None, *c, d: int = 0, **e) -> "A":
        try:
            return f"{a!r:>{b}} and {c}" u"x", [n async for n in d if not n], lambda: ..., b"", 1e3j
        except (OSError, ValueError) as error:
            match error:
                case [1, *rest] | {"key": None, **rest}:
                    raise
'''
SAMPLE_DIGEST = "20475d646a6091fcec42e471e065edba"


def node(file, source, cls="Draw"):
    file.write_text(source)
    return Node(name="", kind="learner", entry={"type": f"{file}:{cls}"}, needs={}, seed=4, stored=True)


def built(one):
    return Builder({"": one}, {}.__getitem__).build("", sb.Log())


def test_rewording_changes_no_key_but_code_does(tmp_path):
    def key(source):
        return fingerprints({"": node(tmp_path / "draw.py", source)})[""]

    reworded = LEARNER.replace("A ", "Another ").replace("An attribute", "Words").replace("# a comment", "")
    assert key(LEARNER) == key(reworded) == key(LEARNER.replace('"""A method."""', ""))
    assert key(LEARNER) != key(LEARNER.replace("self.action", "-self.action"))


def test_moving_and_renaming_keep_the_product_and_the_stream(tmp_path):
    stored = encode(built(node(tmp_path / "draw.py", LEARNER)))
    (tmp_path / "draw.py").unlink()
    renamed = node(tmp_path / "moved.py", LEARNER.replace("Drawn", "Kept").replace("Draw", "Pick"), "Pick")
    assert encode(built(renamed)) == stored
    assert type(decode(stored)).__name__ == "Kept"


def test_the_built_in_streams_are_those_of_format_1():
    for (kind, name), old_class in format_1.STREAMS.items():

        def build(self, rng: sb.Rng) -> object:
            return rng.random()

        cls = type(sb.Plugin)(
            "Renamed", (registry.find(kind, name),), {"build": build, "__module__": __name__}, name=name
        )
        wired = Node(name="", kind=kind, entry={"type": name}, needs={}, seed=4, stored=True)
        wired.plugin = cls.model_construct()
        assert built(wired) == stream(4, old_class).random()


def test_each_name_of_format_1_has_its_class():
    registry.catalogue()
    assert [tag for tag in format_1.TAGS.values() if class_with(tag) is None] == []


def test_each_built_in_product_has_a_tag():
    def subclasses(cls):
        return [cls, *(inner for child in cls.__subclasses__() for inner in subclasses(child))]

    registry.catalogue()
    built_in = [cls for cls in subclasses(sb.Product) if cls.__module__.startswith("shieldbench_plugins")]
    storable = [cls for cls in built_in if dataclasses.is_dataclass(cls) and not cls.__abstractmethods__]
    assert [cls for cls in storable if tag_of(cls) is None] == []


def test_a_built_in_tag_cannot_be_taken():
    with pytest.raises(ValueError, match="belongs to the built-in Trace"):
        sb.stored_as("trace")(type("Mine", (), {}))


def test_a_product_of_an_unknown_tag_says_so():
    content = encode(sb.Box(np.zeros(1), np.ones(1))).replace(b'"box"', b'"xob"')
    with pytest.raises(ImportError, match="'xob', which no installed plugin defines"):
        decode(content)


def test_the_digest_of_code_is_pinned():
    assert syntax.parse(SAMPLE).digest == SAMPLE_DIGEST


@pytest.mark.parametrize("minor", range(11, 17))
def test_each_installed_python_gives_that_digest(minor):
    versions = Path(sys.base_prefix).parent.glob(f"3.{minor}*/bin/python3")
    python = next(versions, None) or shutil.which(f"python3.{minor}")
    if python is None or subprocess.run([python, "--version"], capture_output=True).returncode:
        pytest.skip(f"needs Python 3.{minor}")
    script = (
        "import sys, types; package = sys.modules['shieldbench'] = types.ModuleType('shieldbench');"
        f"package.__path__ = {sb.__path__!r}; from shieldbench.sources.syntax import parse;"
        "print(parse(sys.stdin.buffer.read()).digest)"
    )
    assert subprocess.check_output([python, "-B", "-c", script], input=SAMPLE).decode().strip() == SAMPLE_DIGEST
