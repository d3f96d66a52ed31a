"""What is read from products and filters, in the same way when the fixtures are made and when they are tested."""

import numpy as np

TABLES = ("summary", "episodes", "products", "guarantees")
STEPS = 3

QUESTIONS = {
    "of_states": lambda product, x, u: product(x),
    "of_pairs": lambda product, x, u: product(x, u),
    "act": lambda product, x, u: product.act(x, np.linspace(0.1, 0.9, len(x))),
    "backup": lambda product, x, u: product.backup(x),
    "threshold": lambda product, x, u: product.threshold,
    "slack": lambda product, x, u: product.slack,
}


def answers(product, questions, states, actions):
    """A product's outputs at the first step of `states` and `actions`, which are (steps, n, size)."""
    x, u = np.array(states[0]), np.array(actions[0])
    return {question: np.asarray(QUESTIONS[question](product, x, u), float).tolist() for question in questions}


def decisions(shield, states, actions):
    """A filter's decisions in consecutive steps, so that its memory and its random stream count too."""
    made = [shield(x, u) for x, u in zip(states, actions, strict=True)]
    return {"action": [one.action.tolist() for one in made], "status": [one.status.tolist() for one in made]}
