import numpy as np
import pytest
import torch
from toys import Cart, Constant

import shieldbench as sb
from shieldbench_plugins.numerics.network import Network
from shieldbench_plugins.policies.sac.gradients import Batch, actor_gradient, critic_gradient
from shieldbench_plugins.safety.values.cost_to_go import CostToGoLearner
from shieldbench_plugins.safety.values.peak import Peak
from shieldbench_plugins.safety.values.threshold import Calibrate, CostBound
from shieldbench_plugins.studies.vehicle.controllers import VehicleBackup, VehicleNominal, VehicleValue
from shieldbench_plugins.studies.vehicle.task import Vehicle
from shieldbench_plugins.uncertainty.parameters import Exact


def in_torch(network):
    weights = torch.tensor(network.weights, dtype=torch.float64, requires_grad=True)

    def call(x):
        rest = weights
        for depth, (inputs, outputs) in enumerate(zip(network.sizes, network.sizes[1:], strict=False)):
            count = network.members * (inputs + 1) * outputs
            block, rest = rest[:count].reshape(network.members, inputs + 1, outputs), rest[count:]
            x = (x.relu() if depth else x) @ block[:, :-1] + block[:, -1:]
        return x

    return weights, call


def test_sac_gradients_match_autograd(rng):
    actor = Network.random(rng, (5, 16, 16, 4))
    critics, targets = (Network.random(rng, (7, 16, 16, 1), 2) for _ in range(2))
    critics.layers[-1][1][:] = 0  # so that each critic is the lower one on some rows
    arrays = [rng.standard_normal(shape, np.float32) for shape in ((64, 5), (64, 2), 64, 64, (64, 5), (64, 2))]
    critic_gradient(actor, critics, targets, 0.3, Batch(*arrays[:5]), arrays[5])
    actor_gradient(actor, critics, 0.3, arrays[0], arrays[5])

    observation, action, reward, discount, following, noise = (torch.tensor(one).double() for one in arrays)
    (actor_weights, policy), (critic_weights, value), (_, target) = map(in_torch, (actor, critics, targets))

    def soft_value(critic, observation):
        mean, log_std = policy(observation)[0].chunk(2, dim=1)
        raw = mean + log_std.exp() * noise
        density = torch.distributions.Normal(mean, log_std.exp()).log_prob(raw) - torch.log(1 - raw.tanh() ** 2 + 1e-6)
        return critic(torch.hstack([observation, raw.tanh()])).amin(0)[:, 0] - 0.3 * density.sum(1)

    error = value(torch.hstack([observation, action]))[..., 0] - (reward + discount * soft_value(target, following))
    (expected,) = torch.autograd.grad((error**2).mean(1).sum() / 2, critic_weights)
    np.testing.assert_allclose(critics.gradient.weights, expected, atol=1e-5)
    (expected,) = torch.autograd.grad(-soft_value(value, observation).mean(), actor_weights)
    np.testing.assert_allclose(actor.gradient.weights, expected, atol=1e-5)


VEHICLE = Vehicle(max_speed=0.05)
EXACT, NOMINAL = Exact().build(VEHICLE), VehicleNominal().build(VEHICLE)


def test_cost_to_go_matches_the_closed_form(rng):
    learner = CostToGoLearner(discount=0.95, horizon=5, states=6000, refits=0, hidden=(64, 64), epochs=60)
    fitted = learner.build(VEHICLE, EXACT, VehicleBackup().build(VEHICLE), NOMINAL, rng, sb.Log())
    true, angles = VehicleValue(discount=0.95).build(VEHICLE), rng.uniform(-0.8, 0.8, 200)
    x = rng.uniform(0.9, 1.8, (200, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    assert np.abs(fitted(x) - true(x)).max() < 0.05 * true.threshold
    assert 0.75 < fitted.threshold / true.threshold < 1.03  # the lowest unsafe value carries the fit's worst error


def test_calibration_finds_the_closed_form_threshold(rng):
    true = VehicleValue().build(VEHICLE)
    arguments = VEHICLE, EXACT, true, NOMINAL, rng, sb.Log()
    assert true.threshold <= Calibrate().build(*arguments).threshold < 1.01 * true.threshold
    assert CostBound().build(*arguments).threshold == pytest.approx(1.0)  # the least value is 0, and c-hat is 1


def test_peak_value_matches_the_braking_distance(rng):
    task, log = Cart(crash_at=1.5), sb.Log()
    learner = Peak(horizon=20, states=5000, refits=1, hidden=(64, 64), expectile=0.5)
    value = learner.build(task, Exact().build(task), Constant(-np.ones(1)), Constant(np.ones(1)), rng, log)
    x = rng.uniform([0.3, 0.2], [0.7, 0.8], (200, 2))
    braking = sum(0.1 * np.maximum(0, x[:, 1] - 0.1 * step) for step in range(20))
    assert np.abs(value(x) - (x[:, 0] + braking - 1)).mean() < 0.03
    assert (value(np.column_stack([rng.uniform(1.001, 3, 50), rng.normal(size=50)])) > value.threshold).all()


@pytest.mark.parametrize(
    "learner",
    [
        "{type: sac, steps: 5000, warmup: 1000, hidden: [32, 32], horizon: 20, discount: 0.9}",
        "{type: sac, objective: cost, steps: 5000, warmup: 1000, hidden: [32, 32], horizon: 20, discount: 0.9}",
        "{type: rllib, algorithm: PPO, steps: 3000, horizon: 20, config: {lr: 0.003, gamma: 0.9, num_epochs: 5,"
        " train_batch_size_per_learner: 500, model_config: {fcnet_hiddens: [16]}}}",
    ],
    ids=["reward", "cost", "ppo"],
)
def test_rllib_learns_and_the_same_seed_gives_the_same_weights(learner, cart_suite, tmp_path, cluster):
    overrides = [f"learn.nominal={learner}", "horizon=20", "filters={unfiltered: unfiltered}", "seeds=1"]
    first, again = (sb.run(cart_suite, overrides, tmp_path.parent / f"store-{name}", quiet=True) for name in "ab")
    push = first.product("nominal")(np.array([[0.0, 0.0], [0.2, 0.1]]))
    assert (push < -0.1).all() if "cost" in learner else (push > 0.5).all()
    (node,) = first.setting().products["nominal"].values()
    assert first.record(node).digest == again.record(node).digest
    assert first.record(node).curves
