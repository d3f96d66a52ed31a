"""Suites as people save them, and files that must be refused."""

import unicodedata

import pytest

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.planning.document import read_value
from shieldbench.planning.source import shipped

HEAD = "task: vehicle\nlearn: {nominal: vehicle_nominal}\n"


@pytest.fixture
def plan(tmp_path):
    def plan(content, *overrides, name="suite.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sb.plan(tmp_path / name, overrides).plan

    return plan


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_line_ends_and_number_spellings(plan, encoding, newline):
    text = shipped()["vehicle"].read_text().replace("horizon: 1000", "horizon: 1e3").replace("-0.5", "-.5")
    saved = plan(text.replace("\n", newline).encode(encoding))
    assert saved.graph.keys() == sb.plan("vehicle").plan.graph.keys()


@pytest.mark.parametrize(
    ("text", "value"),
    [("4e5", 4e5), ("-.5", -0.5), ("+1.", 1), ("1E-3", 1e-3), ("400_000", 4e5), ("010", 10), ("1:30", "1:30")],
)
def test_numbers_are_decimal(text, value):
    assert read_value(text) == value


def test_4e5_is_a_count(plan):
    steps = plan("task: vehicle\nlearn:\n  nominal: {type: sac, steps: 4e5}\n").suite["learn"]["nominal"]["steps"]
    assert (steps, type(steps)) == (400_000, int)


def test_accents_and_spaces_in_names_and_paths(cart_suite, tmp_path):
    (folder := tmp_path / "mes études").mkdir()
    (tmp_path / "parts.py").rename(folder / "pièces à moi.py")
    text = cart_suite.read_text().replace("parts.py", "pièces à moi.py").replace("  shield:", "  bouclier n°1:")
    (path := folder / unicodedata.normalize("NFD", "essai été.yaml")).write_text(text)
    planned = sb.plan(path, ["filters.bouclier n°1.grid=null", "filters.off=unfiltered"]).plan
    assert (planned.name, list(planned.cells)) == ("essai-été", ["unfiltered", "bouclier n°1", "off"])
    assert sb.plan(path, ["name=Größe 2.0"]).plan.name == "Größe 2.0"


def test_empty_values_and_quoted_numbers(plan):
    planned = plan(HEAD + "description:\nmetrics:\nfilters:\nseeds: '2'\nhorizon: '7'\n")
    assert (planned.description, planned.suite["seeds"], planned.suite["horizon"]) == ("", [0, 1], 7)


def test_anchors_and_merges_work(plan):
    text = HEAD + "filters:\n  a: &a {type: unfiltered, episodes: 2, horizon: 3}\n  b: {<<: *a, episodes: 5}\n"
    assert [(cell.episodes, cell.horizon) for cell in plan(text).cells.values()] == [(2, 3), (5, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- a\n- b\n", "a suite is a mapping"),
        ("", "task: is required"),
        (HEAD + "filters:\n\tx: unfiltered\n", "line 4: .*tab"),
        (HEAD + "seeds: 1\nseeds: 2\n", "line 4: duplicate key 'seeds', first given on line 3"),
        (HEAD + "filters:\n  a: {type: backup, type: unfiltered}\n", "line 4: duplicate key 'type'"),
        (HEAD + "plant:\n  type: noise\n  std: 1,5\n", "line 5: '1,5' is ambiguous"),
        (HEAD + "plant: {type: noise, std: 1,5}\n", "line 3: '1,5' is ambiguous"),
        (HEAD + "plant: {type: noise, std: [0,5, 1,5]}\n", "line 3: '0,5' is ambiguous"),
        (HEAD + "plant: {type: noise, std: [0,05]}\n", "line 3: '0,05' is ambiguous"),
        (HEAD + "horizon: 1,000\n", "line 3: '1,000' is ambiguous"),
        (HEAD + "plant:\n  type: noise\n  sdt: 1\n", "line 5: plant.sdt: unknown key.*'std'"),
        (HEAD + "belief: {type: noise, base: ${plant}}\n", "line 3: .*in quotes"),
        ("task:\xa0vehicle\nseeds: 1\n", "line 2: .*line 1 has a no-break space"),
        (HEAD + "---\nseeds: 2\n", "line 3: .*single document"),
        (HEAD + "description: !!python/object/apply:os.getcwd []\n", "line 3: the tag"),
        ((HEAD + "description: été\n").encode("cp1252"), "line 3: .*UTF-8"),
        (HEAD + "filters: {'=SUM(A1)': unfiltered}\n", "line 3: .*starts with a letter"),
    ],
    ids=range(17),
)
def test_mistakes_are_refused_with_their_line(plan, text, message):
    with pytest.raises(sb.BadInput, match=f"suite.yaml: {message}"):
        plan(text)


def doubling(first, further):
    return "".join([f"a0: {first}\n", *(f"a{n + 1}: {further.format(n=n, next=n + 1)}\n" for n in range(18))])


TEN = list(range(1, 11))
TOO_LARGE = {
    "file": ("#" * 1_000_001, "at most 1,000,000 bytes"),
    "nesting": ("task: " + "[" * 40 + "]" * 40, "more than 32 levels"),
    "nesting beyond the stack": ("task: " + "[" * 100_000 + "]" * 100_000, "line 1: .*nest"),
    "aliases": (doubling("&a0 [x, x]", "&a{next} [*a{n}, *a{n}, *a{n}]"), "aliases expand"),
    "alias of itself": ("task: &a [*a]", "aliases expand"),
    "references": (HEAD + doubling("xx", "'${{a{n}}}${{a{n}}}${{a{n}}}'"), "references expand"),
    "circle": (HEAD + "episodes: ${horizon}\nhorizon: ${episodes}", "circle"),
    "cells": (HEAD + f"filters: {{a: {{type: robust, grid: {dict.fromkeys('abcdefghi', TEN)}}}}}", "10,000"),
    "horizon": (HEAD + "horizon: 1e7", "line 3: horizon: .*1000000"),
    "seeds": (HEAD + "seeds: 1e9", "1 to 1000"),
    "steps": (HEAD + "filters: {a: unfiltered}\nepisodes: 1e6\nhorizon: 1e4", "at most 1,000,000,000"),
    "jobs": (HEAD + f"seeds: 1000\nfilters: {dict.fromkeys(map(str, range(200)), 'unfiltered')}", "100,000"),
    "grid memory": ("task: air3d\nlearn: {reach: {type: reachability, points: 2000}}", "limit of 4 GB"),
}


@pytest.mark.parametrize(("text", "message"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_limits(plan, text, message):
    with pytest.raises(sb.BadInput, match=message):
        plan(text)


@pytest.mark.parametrize(
    "name", ["../up", "/root", "a/b", "a\\b", "..", "_store", ".lock", "mlflow.db", "MLflow.db-wal", "a\nb", "é" * 200]
)
def test_a_name_is_one_new_folder(plan, name):
    with pytest.raises(sb.BadInput, match="name: the name becomes a folder"):
        plan(HEAD + f'name: "{name.encode("unicode_escape").decode()}"')


@pytest.mark.parametrize(
    ("text", "override"),
    [
        ("description: ${oc.env:API_TOKEN}", "seeds=1"),
        ("name: ${oc.env:API_TOKEN}", "seeds=1"),
        ("description: ${oc.decode:${oc.env:API_TOKEN}}", "seeds=1"),
        ("name: oc.env\ndescription: ${${name}:API_TOKEN}", "seeds=1"),
        ("description: '${ oc.env : API_TOKEN }'", "description.x=1"),
        ("scenarios: {a: {task: '${oc.env:API_TOKEN}'}}", "seeds=1"),
        ("description: see https://me:made-up-secret@localhost/data", "seeds=1"),
        ("", "filters={'s3://bucket?token=made-up-secret': unfiltered}"),
        ("", "filters.a={type: unfiltered, grid: {episodes: ['${oc.env:API_TOKEN}']}}"),
    ],
)
def test_secrets_are_refused_and_not_repeated(text, override, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.setenv("API_TOKEN", "made-up-secret")
    (tmp_path / "suite.yaml").write_text(HEAD + text)
    assert main(["run", str(tmp_path / "suite.yaml"), override, "--out", str(tmp_path / "out")]) == 2
    assert "made-up-secret" not in "".join(capsys.readouterr()) + caplog.text
    assert not (tmp_path / "out").exists()
