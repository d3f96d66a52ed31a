import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

import shieldbench as sb
from shieldbench.cli import main

ELSEWHERE = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "torch", "pandas", "matplotlib"]))  # importing them now fails
import numpy as np, shieldbench as sb
shield, steps = sb.load_filter("moved ü"), np.load("steps.npz")
np.save("actions", [shield(x, u).action for x, u in zip(steps["x"], steps["u"])])
"""


def test_an_export_repeats_the_benchmarks_decisions_without_ray_mlflow_or_the_originals(study, tmp_path):
    command = ["export", "study", "shield", str(tmp_path / "new"), "--scenario", "cart", "--seed", "7"]
    assert main([*command, "--out", str(study.out)]) == 0
    (tmp_path / "new").rename(tmp_path / "moved ü")
    (trace,) = study.traces("shield", 7, "cart")
    np.savez(tmp_path / "steps", x=trace.states[:, :-1].swapaxes(0, 1), u=trace.proposed.swapaxes(0, 1))
    hidden = study.out.parent.rename(tmp_path / "hidden")
    try:
        subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, check=True)
    finally:
        hidden.rename(study.out.parent)
    assert (trace.actions != trace.proposed).any()
    np.testing.assert_array_equal(np.load(tmp_path / "actions.npy").swapaxes(0, 1), trace.actions)
    assert sb.load_filter(tmp_path / "moved ü").about["seed"] == 7


def test_an_export_overwrites_nothing(study, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(sb.BadInput, match="exists already"):
        sb.export_filter(study, "cart/shield", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("cell", "seed", "words"), [("shield", 3, "several cells"), ("sheld", 3, "'shield'"), ("cart/shield", 0, "3, 7")]
)
def test_a_wrong_choice_lists_the_right_ones(study, tmp_path, cell, seed, words):
    with pytest.raises(sb.BadInput, match=words):
        sb.export_filter(study, cell, tmp_path / "new", seed=seed)


@pytest.mark.parametrize("pattern", ["products/*", "files/*/toys.py", "filter.json"])
def test_a_damaged_export_is_refused(export, pattern):
    folder = export("cart")
    damaged = next(folder.glob(pattern))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with pytest.raises(sb.BadInput, match="cannot load the filter"):
        sb.load_filter(folder)


def test_code_that_changed_since_the_run_gives_a_warning(study, export, caplog):
    export("pole")
    assert not caplog.text
    code = study.out.parent / "toys.py"
    original = code.read_text()
    code.write_text(original.replace("0.1 * np", "0.2 * np"))
    try:
        export("cart")
    finally:
        code.write_text(original)
    assert "changed since cart/shield ran" in caplog.text


def edit_recipe(folder, **changes):
    recipe = json.loads((folder / "filter.json").read_text())
    (folder / "filter.json").write_text(json.dumps(recipe | changes))


def test_library_versions_are_recorded_and_another_is_named_on_loading(export, caplog):
    folder = export("navigation")
    recipe = json.loads((folder / "filter.json").read_text())
    assert recipe["format"] == 2
    assert recipe["libraries"].items() >= {"numpy": version("numpy"), "daqp": version("daqp")}.items()
    sb.load_filter(folder)
    assert not caplog.text
    edit_recipe(folder, libraries=recipe["libraries"] | {"daqp": "0.1", "only_for_training": "1"})
    sb.load_filter(folder)
    assert f"exported with daqp 0.1 (here {version('daqp')}), so" in caplog.text


def test_a_later_format_is_named(export):
    folder = export("cart")
    edit_recipe(folder, format=3)
    with pytest.raises(sb.BadInput, match=r"format 3.*upgrade"):
        sb.load_filter(folder)
