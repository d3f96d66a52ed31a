import numpy as np
import pytest

from shieldbench import Status
from shieldbench_plugins.filters.critic import CriticShield
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.tasks.classic.quadrotor import Quadrotor


def capped(x, u):
    """Allows torques up to the first state."""
    return x[:, 0] - u[:, 0]


def shield(task, rng, critic=capped, policy=None, **settings):
    return CriticShield(**settings).build(task, critic, policy, rng)


X, U = np.array([[5.0, 0], [1.03, 0], [-6.0, 0]]), np.full((3, 1), 5.0)


@pytest.mark.parametrize(("torques", "nearest"), [(5, 0.0), (None, 1.0)])
def test_passes_replaces_or_reports_infeasible(torques, nearest, rng):
    made = shield(Pendulum(torques=torques), rng)
    decision = made(X, U)
    assert decision.action[:, 0] == pytest.approx([5, nearest, -5], abs=0.03)
    assert decision.status.tolist() == [Status.PASSED, Status.MODIFIED, Status.INFEASIBLE]
    assert made.safe_set(X).tolist() == [True, True, False]


def test_threshold_tightens(rng):
    assert shield(Pendulum(torques=5), rng, threshold=2)(X, U).action[:, 0].tolist() == [2.5, -2.5, -5]


def test_random_replacement_is_uniform_over_the_allowed_actions_and_restarts(rng):
    made = shield(Pendulum(torques=5), rng, replacement="random")
    actions = [made(X[1], U[1]).action[0] for _ in range(900)]
    values, counts = np.unique(actions, return_counts=True)
    assert values.tolist() == [-5, -2.5, 0] and counts == pytest.approx([300] * 3, abs=50)
    made.reset()
    assert [made(X, U).action[1, 0] for _ in range(20)] == actions[:20]


def test_a_recovery_action_that_the_critic_rejects_is_infeasible(rng):
    decision = shield(Pendulum(), rng, policy=lambda x: np.full((len(x), 1), -1.0))(X, U)
    assert decision.action[:, 0].tolist() == [5, -1, -1] and decision.status.tolist() == [0, 1, 2]


def test_two_action_axes_come_close_to_the_projection_on_a_disc(rng):
    task = Quadrotor()
    u, centre = task.actions.sample(rng, 200), np.array([0.15, 0.2])
    made = shield(task, rng, lambda x, u: 0.05 - np.linalg.norm(u - centre, axis=1))
    action = made(np.zeros((200, 6)), u).action
    assert (np.linalg.norm(action - centre, axis=1) <= 0.05).all()
    assert (task.distance(action, u) <= np.maximum(np.linalg.norm(u - centre, axis=1) - 0.05, 0) + 0.02).all()


def test_two_replacements_are_refused():
    with pytest.raises(ValueError, match="either"):
        CriticShield(replacement="random", recovery="recovery")


def test_an_allowed_action_between_the_lattice_points_is_feasible(rng):
    decision = shield(Pendulum(), rng, lambda x, u: 0.01 - np.abs(u[:, 0] - 1.0625))(X[0], [2.0])
    assert decision.action == pytest.approx([1.0625], abs=0.01) and decision.status == Status.MODIFIED
