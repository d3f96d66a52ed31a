name: safe-training
description: Training under a filter, against filtering afterwards and Lagrangian SAC, on HalfCheetah with a speed limit.
task: {type: mujoco, id: HalfCheetah-v5, limits: {speed: {speed: forward, max: 3.2096}}}
# The belief is exact, so the filters need one model. Give them more if you make the plant uncertain.
seeds: 3
episodes: 20
horizon: 1000
learn:
  # On the belief: the scout shows the backup policy where to practise braking.
  scout: {type: sac, steps: 60000, steps_per_update: 6}
  backup: {type: sac, objective: peak, starts: scout, steps: 200000, steps_per_update: 16, discount: 0.9, horizon: 20, hidden: [64, 64]}
  # On the plant, with equal steps and updates.
  nominal: {type: sac_filtered, filter: unfiltered, steps: 240000, steps_per_update: 6}
  lagrangian: {type: sac_lagrangian, steps: 240000, steps_per_update: 6}
  shielded: {type: sac_filtered, filter: {type: graded_shielding, lookahead: 8, models: 1}, steps: 240000, steps_per_update: 6}
filters:
  unfiltered: {type: unfiltered}
  filtered-afterwards: {type: graded_shielding, lookahead: 8, models: 1}
  lagrangian: {type: unfiltered, nominal: lagrangian}
  trained-under-filter: {type: graded_shielding, lookahead: 8, models: 1, nominal: shielded}
  filter-removed: {type: unfiltered, nominal: shielded}
  wrong-belief:
    type: graded_shielding
    lookahead: 8
    models: 1
    nominal: shielded
    belief: {type: parameters, mass: 1.1}
    grid: {margin: [0, 0.1]}
figures: [during_and_after]
