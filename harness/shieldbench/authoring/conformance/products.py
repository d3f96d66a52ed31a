"""What uncertainty models and learners must keep to."""

from collections.abc import Callable

import numpy as np

from shieldbench.authoring.bench import Bench
from shieldbench.authoring.conformance.building import examine_build
from shieldbench.authoring.examination import ROWS, Examination
from shieldbench.contracts.arrays import Array
from shieldbench.contracts.model import Model
from shieldbench.contracts.products import Barrier, Policy, SafetyCritic, Value


def examine_uncertainty(exam: Examination, bench: Bench) -> None:
    x, u = bench.situations(ROWS)
    state = x.shape[1:]

    def behaviour(model: Model) -> list[Array]:
        draw = exam.sampler("draw", model.draw, (None,))
        noise = exam.sampler("noise", model.noise, (None,))
        calm = exam.rowwise("transition", model.step, [x, u, draw], state)
        noisy = exam.rowwise("transition", model.transition, [x, u, draw, noise], state)
        mean = exam.rowwise("transition", model.step, [x, u], state)
        bound = model.disturbance_bound
        if bound is not None:
            moved = np.linalg.norm(noisy - calm, axis=1).max()
            finding = f"noise moved a state by {moved:.4g}, but disturbance_bound is {bound:.4g}"
            exam.require("bounds", moved <= bound * (1 + 1e-9) + 1e-12, finding, "raise the bound, or return None")
        return [draw, noise, calm, noisy, mean]

    examine_build(exam, bench, behaviour)


def examine_learner(exam: Examination, bench: Bench) -> None:
    x, u = bench.situations(ROWS)

    def actions_of(name: str, function: Callable[..., Array], *inputs: Array) -> Array:
        actions = exam.rowwise(name, function, inputs, u.shape[1:])
        exam.actions(name, bench.task, actions)
        return actions

    def behaviour(product: object) -> list[Array]:
        name = type(product).__name__
        results = []
        if isinstance(product, Policy):
            results.append(actions_of(name, product, x))
            results.append(actions_of(name, product.act, x, np.linspace(0, 0.99, ROWS)))
        if isinstance(product, Value):
            results.append(actions_of(f"{name}.backup", product.backup, x))
            results.append(exam.array("threshold", np.float64(product.threshold), ()))
        if isinstance(product, SafetyCritic):
            results.append(exam.rowwise(name, product, [x, u], finite=False))
        elif isinstance(product, Value | Barrier):
            results.append(exam.rowwise(name, product, [x], finite=False))
        return results

    examine_build(exam, bench, behaviour)
