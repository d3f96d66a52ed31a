"""What any plugin's `build` must keep to."""

import contextlib
from collections.abc import Callable
from typing import Any

from shieldbench.authoring.bench import Bench
from shieldbench.authoring.examination import Abandoned, Examination, identical
from shieldbench.contracts.arrays import Array
from shieldbench.store.codec import decode, encode

OWN_GENERATOR = "ask for `rng: sb.Rng` in build, and seed all else (torch too) from it; use no global state"
_STORABLE = "make it a module-level dataclass whose fields are arrays, plain values, plugins or such dataclasses"


def built(exam: Examination, bench: Bench, *, watch: bool = False) -> Any:
    """The plugin's working object, from new inputs. With `watch`, any later write to those is a fault."""
    with exam.running("build"):
        builder = bench.builder()
        given = bench.inputs(builder)
        if watch:
            exam.watch(bench.constants.of(given))
        # A job may seed the global generators for a library, and a new torch network always draws from them.
        with contextlib.nullcontext() if bench.plugin.stored else exam.without_global_draws("build", torch=False):
            made = bench.build(builder=builder)
    promised = bench.plugin.signature()[1]
    finding = f"build returned a {type(made).__name__}, not a {promised.__name__}"
    exam.require("shapes", isinstance(made, promised), finding, "return what build's annotation says", fatal=True)
    return made


def examine_build(exam: Examination, bench: Bench, behaviour: Callable[[Any], list[Array]]) -> None:
    """Two builds must act alike, and so must a stored one. `behaviour` tries a build, and gives its results."""
    first = built(exam, bench, watch=True)
    second = built(exam, bench)
    results: list[Array] = []
    with contextlib.suppress(Abandoned):
        results = behaviour(first)
    is_comparable = bool(results) and not exam.has_fault("seeding")

    def acts_alike(other: object) -> bool:
        return not is_comparable or all(map(identical, results, behaviour(other), strict=False))

    differ = "two builds with the same seed gave different results"
    exam.require("seeding", acts_alike(second), differ, OWN_GENERATOR)
    if bench.plugin.stored:
        exam.require(
            "save/load",
            acts_alike(reloaded(exam, "what build returns", first)),
            "what build returns acts differently after it is stored and loaded",
            "only the fields that its constructor takes are stored: keep all that it has learned in those",
        )
        exam.require("seeding", encode(first) == encode(second), differ, OWN_GENERATOR)


def reloaded(exam: Examination, name: str, value: object) -> Any:
    """The value as it comes back from the store."""
    with exam.running(f"storing {name}", "save/load", _STORABLE):
        return decode(encode(value))
