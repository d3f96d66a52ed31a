name: swing
description: Which states of a generator can reach its equilibrium, and filters that keep it in step at full power.
task: {type: swing}
seeds: 1
episodes: 100
horizon: 300
learn:
  nominal: {type: constant, action: [0.95]}
  backup: {type: lqr}
  reach: {type: reachability, horizon: 20, distance: true}
  can_reach: {type: reach_target, problem: reach}
  can_stay: {type: reach_target, problem: reach_stay}
  can_reach_safely: {type: reach_target, problem: reach_avoid}
  value: {type: barrier_value, slack: 0.02}
filters:
  unfiltered: {type: unfiltered}
  hj: {type: least_restrictive, margin: 0.02}
  cbf_hj: {type: cbf_qp, barrier: reach, margin: 0.02}
  risk_hj: {type: risk_sensitive}
  shielding: {type: shielding, lookahead: 30, margin: 0.4, episodes: 20}
probes:
  referee: {type: referee}
figures: [reachable_sets, paths]
