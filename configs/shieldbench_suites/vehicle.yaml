name: vehicle
description: A vehicle passes an obstacle under five policies (Fig. 3 of Lederer et al.). Only the belief is uncertain.
task: {type: vehicle}
plant: {type: exact}
belief: {type: parameters, drift: {low: -0.5, high: 0.5}}
seeds: 1
episodes: 24
horizon: 1000
learn:
  nominal: {type: vehicle_nominal}
  backup: {type: vehicle_backup}
  value: {type: vehicle_value}
filters:
  unfiltered: {type: unfiltered}
  backup: {type: backup}
  exact: {type: risk_sensitive, belief: exact, threshold: 48.8}
  tightened: {type: robust, belief: exact, threshold: 48.8, tightening: 33.8}
  risk: {type: risk_sensitive, beta: 10, threshold: 48.8, models: 300}
metrics: [arrival]
figures: [paths]
