"""Users' files as parameters."""

import copy
import pickle
import shutil

import pytest

import shieldbench as sb
from shieldbench import registry
from shieldbench.execution.keys import fingerprints
from shieldbench.planning.graph import Node
from shieldbench.store.codec import decode, encode

PLUGIN = """
import shieldbench as sb
class Reader(sb.Learner):
    table: sb.File
    rule: sb.Function
"""


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "first").mkdir()
    (folder / "reader.py").write_text(PLUGIN)
    (folder / "rules.py").write_text("def twice(x):\n    import rule_helper\n    return 2 * x\n")
    (folder / "rule_helper.py").write_text("")
    (folder / "tables").mkdir()
    (folder / "tables/a.txt").write_text("1")
    return folder


def reader(folder):
    entry = {"type": "reader.py:Reader", "table": "tables", "rule": "rules.py:twice"}
    return registry.instantiate("learner", entry, folder)


def fingerprint(folder):
    node = Node(name="", kind="learner", entry=registry.describe(reader(folder)), needs={}, seed=0, stored=True)
    return fingerprints({"": node})[""]


def test_the_content_of_files_counts_and_their_place_does_not(project, tmp_path):
    moved = shutil.copytree(project, tmp_path / "second")
    assert fingerprint(moved) == fingerprint(project)
    (moved / "tables/a.txt").write_text("2")
    assert fingerprint(moved) != fingerprint(project)


def test_a_product_carries_its_files(project):
    plugin = reader(project)
    content = encode([plugin.table, plugin.rule])
    assert pickle.loads(pickle.dumps(copy.deepcopy(sb.Parcel(plugin)))).value.rule(1) == 2
    shutil.rmtree(project)
    table, rule = decode(content)
    assert ((table.path / "a.txt").read_text(), rule(4)) == ("1", 8)


def test_a_missing_file_or_function_is_named(project):
    (project / "rules.py").write_text("def twise(x): ...")
    shutil.rmtree(project / "tables")
    with pytest.raises(ValueError, match=r"(?s)there is no file .*tables.*no function 'twice'; nearest .*'twise'"):
        reader(project)
