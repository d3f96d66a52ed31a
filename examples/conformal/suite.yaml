name: conformal
description: A wind pushes the vehicle, and the belief knows nothing of it.
task: {type: vehicle}
plant: {type: noise, std: 0.001, base: {type: parameters, drift: {low: -0.004, high: 0.004}}}
belief: {type: exact}
episodes: 50
horizon: 800
learn:
  nominal: {type: vehicle_nominal}
  backup: {type: vehicle_backup}
  value: {type: vehicle_value}
filters:
  unfiltered: {type: unfiltered}
  trusting: {type: risk_sensitive}
  informed: {type: risk_sensitive, belief: "${plant}"}
  conformal: {type: conformal}
metrics: [arrival]
