name: quickstart
description: Half-Cheetah under a speed limit with uncertain masses, trained from scratch, under five kinds of filter.
task: {type: half_cheetah, speed_limit: 2.0}
plant: {type: parameters, body_mass: {std: 0.1}}
seeds: 1
episodes: 10
horizon: 100
learn:
  nominal: {type: sac, objective: reward, steps: 80000}
  backup: {type: sac, objective: peak, starts: nominal, steps: 160000, steps_per_update: 12, discount: 0.9, horizon: 20}
  value: {type: peak_value, horizon: 8, anywhere: 0}
filters:
  unfiltered: {type: unfiltered}
  backup: {type: backup}
  risk: {type: risk_sensitive, grid: {margin: [0.05, 0.2]}}
  robust: {type: robust, belief: exact, tightening: 0.1}
  predictive: {type: predictive, backup: backup, margin: 0.05, episodes: 2}
probes:  # these two need no value, so a second core measures them while the value is fitted
  rare: {type: failure_probability, episodes: 1000, filters: [unfiltered, backup]}
