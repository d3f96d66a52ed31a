"""CPU time of every shipped filter and learner: small, at a usual size, and at ten times that.

Arguments pick rows by the start of their names. Plugins are called directly, so the harness is left out.
"""

import sys
import time
from dataclasses import dataclass, field

import numpy as np

import shieldbench_plugins
from shieldbench import Log, Plugin
from shieldbench.execution.cluster import connect
from shieldbench_plugins.policies.imported.policy import Imported

PLUGINS = {(cls.kind, cls.plugin_name): cls for cls in shieldbench_plugins.shieldbench_plugins()}
SCALES, STEPS, ROWS = (0.1, 1, 10), 20, 20


def make(kind, type, **parameters):
    return PLUGINS[kind, type](**parameters)


@dataclass
class World:
    """A task, a belief and the products that other plugins need, built on first use."""

    task: dict
    belief: Plugin
    learn: dict
    built: dict = field(default_factory=dict)

    def needs(self, plugin):
        given = {"task": make("task", **self.task), "rng": np.random.default_rng(0), "log": Log()}
        return {name: given[name] if name in given else self.meet(plugin, name) for name in plugin.signature()[0]}

    def meet(self, plugin, argument):
        wanted = self.belief if argument in ("belief", "plant") else getattr(plugin, argument, argument)
        if wanted in list(self.learn):
            if wanted not in self.built:
                self.built[wanted] = self.build(make("learner", **self.learn[wanted]))
            return self.built[wanted]
        return self.build(wanted) if isinstance(wanted, Plugin) else None

    def build(self, plugin):
        return plugin.build(**self.needs(plugin))


def control(**task):
    learn = {
        "nominal": {"type": "lqr_to_goal"},
        "backup": {"type": "lqr"},
        "barrier": {"type": "lqr_polytope"},
        "reach": {"type": "reachability", "points": 101, "distance": True},
        "value": {"type": "barrier_value", "barrier": "barrier"},
        "cost": {"type": "cost_to_go", "states": 2000, "hidden": (32, 32)},
        "critic": {"type": "discounted_critic", "rounds": 10, "updates": 100},
    }
    return World(task, make("uncertainty", "bounded", bound=0.01), learn)


def grid(scale):
    """The default map with more floor above it: 3, 28 or 280 cells."""
    layout = ("S.G",) if scale < 1 else (".......",) * (4 * scale - 2) + ("..X<<..", "S.....G")
    return World({"type": "gridworld", "layout": layout}, make("uncertainty", "slips"), {})


PENDULUM, DISCRETE = control(type="pendulum"), control(type="pendulum", torques=5)
CARTPOLE = control(type="cartpole")
QUADROTOR = control(type="quadrotor")
QUADROTOR.learn |= {"backup": {"type": "lqr", "input_weight": 100}}
UNSURE = World(PENDULUM.task, make("uncertainty", "parameters", mass={"std": 0.03}), PENDULUM.learn, PENDULUM.built)
SMALL = {"hidden": (32, 32)}
SMALL_SAC = SMALL | {"warmup": 200}
SMALL_PPO = {"train_batch_size_per_learner": 50, "minibatch_size": 50, "num_epochs": 2}

# type, world, the parameter that is scaled, its usual value, and other settings
FILTERS = [
    ("unfiltered", PENDULUM, None, None, {}),
    ("backup", PENDULUM, None, None, {}),
    ("cbf_qp", PENDULUM, None, None, {}),
    ("cbf_qp", QUADROTOR, None, None, {}),
    ("cvar_barrier", PENDULUM, "models", 50, {}),
    ("least_restrictive", PENDULUM, None, None, {"margin": 0.02}),
    ("certification", PENDULUM, "lookahead", 20, {"terminal": "barrier"}),
    ("critic_shield", PENDULUM, None, None, {"threshold": 0.8}),
    ("shielding", PENDULUM, "lookahead", 10, {"margin": 0.75}),
    ("backup_cbf", PENDULUM, "lookahead", 20, {"margin": 0.75}),
    ("gatekeeper", PENDULUM, "recovery", 20, {"margin": 0.75}),
    ("predictive", PENDULUM, "simulations", 5000, {"margin": 0.75}),
    ("risk_sensitive", PENDULUM, "models", 100, {}),
    ("risk_sensitive cem", PENDULUM, "models", 100, {"solver": make("solver", "cem")}),
    ("robust", UNSURE, "models", 100, {"tightening": 0.02}),
    ("adaptive", PENDULUM, "models", 100, {}),
    ("adaptive_robust", UNSURE, "models", 100, {"tightening": 0.02}),
]
LEARNERS = [
    ("reachability", PENDULUM, "nodes", 241**2, {"distance": True}),
    ("reachability", CARTPOLE, "nodes", 12**4, {"distance": True}),
    ("true_reachability", PENDULUM, "nodes", 101**2, {}),
    ("reach_target", PENDULUM, "nodes", 101**2, {"problem": "reach_stay"}),
    ("peak_value", PENDULUM, "states", 10_000, SMALL | {"epochs": 10}),
    ("cost_to_go", PENDULUM, "states", 10_000, SMALL | {"epochs": 10}),
    ("calibrate", PENDULUM, "states", 20_000, {"value": "cost"}),
    ("cost_bound", PENDULUM, "states", 20_000, {"value": "cost"}),
    ("discounted_critic", PENDULUM, "rounds", 40, SMALL | {"updates": 10, "episodes": 100}),
    ("risk_critic", PENDULUM, "rounds", 40, SMALL | {"updates": 10, "episodes": 100}),
    ("binary_critic", DISCRETE, "rounds", 8, {"passes": 1, "memory": 20_000}),
    ("calibrate_critic", PENDULUM, "episodes", 200, {"horizon": 50}),
    ("viability", grid, "cells", 28, {}),
    ("barrier_learner", grid, "cells", 28, {}),
    ("linear_program", grid, "cells", 28, {}),
    ("descent_ascent", grid, "cells", 28, {}),
    ("descent_ascent sampled", grid(1), "samples", 100, {}),
    ("q_learning", grid(1), "steps", 20_000, {}),
    ("assured_q_learning", grid(1), "steps", 20_000, {}),
    ("sac", PENDULUM, "steps", 4000, SMALL_SAC),
    ("sac_lagrangian", PENDULUM, "steps", 4000, SMALL_SAC),
    ("sac_filtered", PENDULUM, "steps", 4000, SMALL_SAC | {"filter": make("filter", "cbf_qp")}),
    ("rllib", PENDULUM, "steps", 500, {"config": SMALL_PPO}),
    ("lqr_polytope", QUADROTOR, None, None, {}),
    ("barrier_value", PENDULUM, None, None, {}),
    *((name, PENDULUM, None, None, {}) for name in ("lqr", "lqr_to_goal", "constant", "braking_barrier")),
    ("recovery_policy", PENDULUM, None, None, {}),
    ("uniform", DISCRETE, None, None, {}),
    *(
        (name, World({"type": task}, make("uncertainty", "exact"), {}), None, None, {})
        for task in ("vehicle", "plateau", "navigation")
        for _, name in PLUGINS
        if name and name.startswith(f"{task}_")
    ),
]
ON_RAY = ("sac", "sac_lagrangian", "sac_filtered", "rllib")


def decision_time(world, plugin, rows):
    """Microseconds per decision, in closed loop with a nominal policy that presses on the constraints."""
    shield, task, rng = world.build(plugin), make("task", **world.task), np.random.default_rng(0)
    nominal, plant, x, seconds = world.meet(None, "nominal"), world.build(world.belief), task.start(rng, rows), 0.0
    for _ in range(STEPS):
        u, start = nominal(x), time.process_time()
        action = shield.decide(x, u).action
        seconds += time.process_time() - start
        x = plant.step(x, action, None, plant.noise(rng, rows))
    return 1e6 * seconds / (STEPS * rows)


def filter_row(name, world, scaled, usual, settings):
    kind = name.split()[0]
    times = [decision_time(world, make("filter", kind, **settings), rows) for rows in (1, ROWS, 10 * ROWS)]
    larger = scaled and decision_time(world, make("filter", kind, **settings, **{scaled: 10 * usual}), ROWS)
    growth = f"`{scaled}` {10 * usual:,}: {larger / times[1]:.1f}" if scaled else ""
    return [*(f"{time:,.{time < 10:d}f}" for time in times), growth]


def learning_time(name, world, scaled, usual, settings, scale):
    if scaled == "cells":
        world = world(scale)
    elif scaled == "nodes":
        settings = settings | {"points": round((scale * usual) ** (1 / make("task", **world.task).states.size))}
    elif scaled:
        settings = settings | {scaled: round(scale * usual)}
    plugin = make("learner", name.split()[0], **settings)
    needs, start = world.needs(plugin), time.process_time()
    plugin.build(**needs)
    return time.process_time() - start


def learner_row(name, world, scaled, usual, settings):
    scales = SCALES if scaled else (1,)
    # The first run pays for the imports.
    _, *times = (learning_time(name, world, scaled, usual, settings, scale) for scale in (scales[0], *scales))
    if not scaled:
        return ["", "", f"{times[0]:.3f}", "", ""]
    return [f"{usual:,} {scaled}", *(f"{time:.3f}" for time in times), f"{times[2] / times[1]:.1f}"]


def show(rows, measure):
    for row in rows:
        if row[0].startswith(tuple(sys.argv[1:]) or ""):
            kind, *variant = row[0].split()
            task = row[1].task["type"] if isinstance(row[1], World) else "gridworld"
            print("|", " | ".join([", ".join([f"`{kind}`", *variant]), task, *measure(*row)]), "|", flush=True)


if __name__ == "__main__":
    print(f"| Filter | Task | 1 row, us | {ROWS} rows, us each | {10 * ROWS:,} rows, us each | Growth |")
    show(FILTERS, filter_row)
    print("\n| Learner | Task | Size | A tenth, s | That size, s | Ten times, s | Growth |")
    show([row for row in LEARNERS if row[0] not in ON_RAY], learner_row)
    if any(name.startswith(tuple(sys.argv[1:]) or "") for name in ON_RAY):
        with connect(1):
            show([row for row in LEARNERS if row[0] in ON_RAY], learner_row)
    timed = {(kind, row[0].split()[0]) for kind, rows in (("filter", FILTERS), ("learner", LEARNERS)) for row in rows}
    timed |= {key for key, cls in PLUGINS.items() if issubclass(cls, Imported)}  # these run the user's own code
    if missing := [name for kind, name in PLUGINS if kind in ("filter", "learner") and (kind, name) not in timed]:
        sys.exit(f"not timed: {', '.join(missing)}")
