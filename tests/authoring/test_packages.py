"""Plugin packages: new ones, broken ones and the example."""

import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import shieldbench as sb
from shieldbench.authoring.scaffold import RUNS, create
from shieldbench.cli import main
from shieldbench.execution.keys import fingerprints


@pytest.mark.parametrize("kind", RUNS)
def test_a_new_package_is_listed_passes_its_test_and_fits_its_suite(kind, install, capsys):
    assert main(["new", kind, "Soft-start2"]) == 0
    hint = shlex.split(capsys.readouterr().out.splitlines()[-1])
    install(Path("Soft-start2").resolve())
    assert main(["list", kind]) == 0
    assert "  Soft-start2: " in capsys.readouterr().out
    runpy.run_path("Soft-start2/tests/test_soft_start2.py")["test_soft_start2_keeps_the_contract"]()
    assert hint[:2] == ["shieldbench", "run"]
    assert "Soft-start2" in str(sb.plan(hint[2], hint[3:]).plan.suite)


def test_a_new_filter_has_at_most_30_lines(tmp_path):
    assert len(create("filter", "mine", tmp_path)[0].read_text().splitlines()) <= 30


@pytest.mark.parametrize(
    ("kind", "name", "words"),
    [
        ("filtr", "mine", "'filter'"),
        ("filter", "../mine", "cannot name a package"),
        ("filter", "9lives", "cannot name a package"),
        ("filter", "shielding", "installed filter"),
        ("filter", "numpy", "installed Python module"),
        ("filter", "class", "a word of Python"),
        ("filter", "off", "a word of Python or YAML"),
        ("filter", "taken", "exists already"),
    ],
)
def test_bad_names_write_nothing(kind, name, words, tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(sb.BadInput, match=words):
        create(kind, name, tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]


def edited(install, name, old, new):
    code = create("filter", name)[0]
    code.write_text(code.read_text().replace(old, new))
    install(Path(name).resolve())


def test_a_package_that_fails_to_import_is_named_and_stops_only_its_users(install, capsys, caplog):
    edited(install, "faulty", "import shieldbench", "import absent_library, shieldbench")
    error = "faulty failed to import: ModuleNotFoundError: No module named 'absent_library'"
    assert main(["list"]) == 0
    assert error in capsys.readouterr().err
    assert sb.plan("vehicle").plan.cells
    assert error in caplog.text
    with pytest.raises(sb.BadInput, match=error):
        sb.plan("vehicle", ["filters.mine=faulty"])
    assert error in str(sb.check("faulty"))


def test_a_broken_module_does_not_hide_its_neighbours(install):
    create("filter", "mine")[0].with_name("draft.py").write_text("def unfinished(:")
    install(Path("mine").resolve())
    assert sb.plan("vehicle", ["filters.mine=mine"]).plan.cells["mine"].type == "mine"
    assert "mine.draft failed to import: SyntaxError" in sb.registry.catalogue().problems[0]


def test_a_built_in_keeps_its_name(install, caplog):
    before = sb.plan("vehicle").plan.graph.keys()
    edited(install, "usurper", 'name="usurper"', 'name="robust"')
    assert sb.plan("vehicle").plan.graph.keys() == before
    assert "usurper:Usurper takes the name of the filter 'robust'" in caplog.text
    assert "the name 'robust' is taken" in str(sb.check("usurper:Usurper"))


def test_a_name_that_two_packages_share_is_refused_but_both_can_be_used(install):
    edited(install, "one", 'name="one"', 'name="same"')
    edited(install, "two", 'name="two"', 'name="same"')
    with pytest.raises(sb.BadInput, match=r"write (one:One or two:Two|two:Two or one:One)"):
        sb.plan("vehicle", ["filters.mine=same"])
    assert len(sb.plan("vehicle", ["filters={a: 'one:One', b: 'two:Two'}"]).plan.cells) == 2


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """One copy for all tests, since a process finds each package only once."""
    return shutil.copytree(
        Path(__file__).parents[2] / "examples/conformal", tmp_path_factory.mktemp("example") / "copy"
    )


def test_the_example_passes_its_tests(install, example):
    install(example)
    for name, test in runpy.run_path(example / "tests/test_conformal.py").items():
        if name.startswith("test_"):
            test()
    assert sb.plan(example / "suite.yaml").plan.cells["conformal"].type == "conformal"


def test_an_edit_to_a_plugin_or_its_helper_changes_only_its_own_jobs(install, example):
    def changed():
        return {node for node, digest in fingerprints(graph).items() if digest != before[node]}

    install(example)
    graph = sb.plan("vehicle", ["filters.mine=conformal"]).plan.graph
    before = fingerprints(graph)
    package = example / "src/shieldbench_conformal"
    own = graph.keys() - sb.plan("vehicle").plan.graph.keys()
    assert sorted(graph[node].entry["type"] for node in own) == ["conformal", "rollout"]
    for file in (package / "filter.py", package / "window.py"):
        original = file.read_text()
        file.write_text(original + "# a comment\n")
        assert changed() == set()
        file.write_text(original + "GAIN = 2\n")
        assert changed() == own
        file.write_text(original)
