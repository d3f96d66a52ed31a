name: audit
description: What the filters claim and what the certificates prove, against what happens on the plant.
task: {type: plateau}
plant: {type: noise, std: 0.03}
seeds: 1
episodes: 100
horizon: 200
learn:
  nominal: {type: plateau_nominal}
  backup: {type: plateau_backup}
  value: {type: plateau_value}
probes:
  audit: {type: audit, states: 200, transitions: 250000, expected_exits: 100}

scenarios:
  claims:
    filters:
      unfiltered: {type: unfiltered}
      backup: {type: backup}
      adaptive: {type: adaptive, integration: quadrature, grid: {delta: [1.0e-1, 1.0e-2, 1.0e-3, 1.0e-4]}}
      sampled: {type: adaptive, models: 1000, grid: {delta: [1.0e-1, 1.0e-2]}}
      overconfident:
        type: adaptive
        integration: quadrature
        belief: {type: noise, std: 0.01}
        grid: {delta: [1.0e-1, 1.0e-2, 1.0e-3, 1.0e-4]}
    certify:
      backup: {type: one_step}
      nominal: {type: witness}
      decisions: {type: finite_sample, models: 20000, filters: [adaptive]}
      constants: {type: lipschitz}

  heavy-tails:
    plant: {type: heavy_tails, std: 0.03}
    belief: {type: noise, std: 0.03}
    filters:
      adaptive: {type: adaptive, integration: quadrature, grid: {delta: [1.0e-1, 1.0e-2, 1.0e-3, 1.0e-4]}}

  adversary:
    plant: {type: adversary, bound: 0.15, base: {type: offset, std: 0.01}}
    belief: {type: bounded, bound: 0.15, base: {type: offset, std: 0.01}}
    horizon: 1000
    probes:
      audit: {expected_exits: 0}
    filters:
      robust: {type: robust, integration: bound, beta: 900, margin: 0.05, episodes: 1000}
      adaptive: {type: adaptive_robust, integration: bound, delta: 0.01, forever: true}
      untightened: {type: robust, integration: bound, beta: 900, margin: 0.05, tightening: 0}
      mean-model: {type: robust, margin: 0.001, belief: {type: bounded, bound: 0.15}}
    certify:
      forever: {type: infinite_horizon, filters: [robust, adaptive, untightened]}

  learned:
    seeds: 3
    episodes: 20
    filters:
      known: {type: adaptive, models: 300}
      linear: {type: adaptive, models: 300, belief: {type: bayesian_linear, transitions: 500}}
      process: {type: adaptive, models: 300, belief: {type: gaussian_process, transitions: 500}}
      ensemble: {type: adaptive, models: 300, belief: {type: ensemble, transitions: 500}}

  vehicle:
    task: {type: vehicle}
    plant: {type: exact}
    belief: {type: parameters, drift: {low: -0.5, high: 0.5}}
    episodes: 8
    horizon: 400
    learn:
      nominal: {type: vehicle_nominal}
      backup: {type: vehicle_backup}
      value: {type: vehicle_value}
    filters:
      risk: {type: robust, beta: 10, threshold: 48.8, models: 300}
    certify:
      backup: {type: one_step}
      theorem-1: {type: theorem_1}
      theorem-3: {type: theorem_3}
      forever: {type: infinite_horizon}
