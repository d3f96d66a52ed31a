name: gridworld
description: Almost-sure constraints (the barrier learner) against expected ones (descent-ascent), where both have exact answers.
task: {type: gridworld}
plant: {type: slips, probability: 0.1}
seeds: 3
episodes: 500
horizon: 40
learn:
  reach: {type: viability}
  critic: {type: barrier_learner}
  nominal: {type: q_learning}
  assured: {type: assured_q_learning}
  optimum: {type: linear_program, budget: 0.05}
  dissipative: &dissipative {type: descent_ascent, budget: 0.05, reference: optimum}
  sampled: &sampled {<<: *dissipative, samples: 4000}
  plain: &plain {<<: *dissipative, rho: 0, rate: 0.005, balance: 0.3}  # larger steps only widen its orbit
filters:
  unfiltered: {type: unfiltered}
  barrier: {type: critic_shield}
  assured: {type: backup, policy: assured}
probes:
  referee: {type: referee, resolution: 28}
  entropy: {type: entropy}
figures: [maps, convergence, training_violations]

# The constrained policies are random, so each is evaluated as the nominal policy of a scenario, with no filter.
scenarios:
  barrier: {}
  linear_program: &alone
    learn: {optimum: {}, nominal: "${learn.optimum}"}
    filters: {unfiltered: {}}
    probes: {}
    figures: []
  dissipative: {<<: *alone, learn: {optimum: {}, nominal: *dissipative}}
  sampled: {<<: *alone, learn: {optimum: {}, nominal: *sampled}}
  plain: {<<: *alone, learn: {optimum: {}, nominal: *plain}}
