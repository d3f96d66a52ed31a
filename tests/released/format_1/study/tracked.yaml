description: A small suite whose runs are in MLflow.
task: {type: gridworld}
plant: {type: slips, probability: 0.1}
episodes: 3
horizon: 8
learn:
  nominal: {type: q_learning, steps: 2000}
  critic: {type: barrier_learner, rounds: 50}
filters:
  unfiltered: unfiltered
  shield: critic_shield
