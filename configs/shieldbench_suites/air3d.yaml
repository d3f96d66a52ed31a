name: air3d
description: An aircraft wants to fly straight while a pursuer plays the optimal strategy of the collision game.
task: {type: air3d, evader_speed: 5.0, pursuer_speed: 5.0, capture_radius: 5.0}
plant: {type: optimal_adversary, barrier: reach}
belief: {type: exact}
seeds: 1
episodes: 200
horizon: 200
learn:
  nominal: {type: constant, action: [0]}
  reach: {type: reachability}
  value: {type: barrier_value, slack: 0.5}
filters:
  unfiltered: {type: unfiltered}
  hj: {type: least_restrictive, margin: 0.5}
  cbf_hj: {type: cbf_qp, barrier: reach, margin: 0.5, rate: 2}
  risk_hj: {type: risk_sensitive}
probes:
  referee: {type: referee, through: [0, 0, 3.1416]}
