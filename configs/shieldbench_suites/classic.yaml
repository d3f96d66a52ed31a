name: classic
description: >-
  Every family of filter on three tasks. The plant is noisy and heavier than the nominal policy expects;
  a correct belief knows this, and a wrong one has the right noise and spread but the task's own mass.
  The pendulum also runs under sensor noise and delay.
seeds: 2
episodes: 20
horizon: 100
skip_unsupported: true
figures: [ranking]

learn: &learn
  nominal: {type: lqr_to_goal}
  backup: {type: lqr}
  polytope: {type: lqr_polytope}
  braking: {type: braking_barrier}
  reach: {type: reachability}
  truth: {type: true_reachability}
  value: {type: barrier_value, barrier: polytope, slack: 0.02}
  reach_value: {type: barrier_value, barrier: reach, slack: 0.03}
  peak: {type: peak_value, states: 10000, hidden: [64, 64], horizon: 80, refits: 1}
  fisac: {type: discounted_critic}
  critic: {type: calibrate_critic, critic: fisac}
  chance: {type: risk_critic, tolerance: 0.01}
  recovery: {type: recovery_policy, critic: chance}
  tolerated: {type: calibrate_critic, critic: chance, recovery: recovery}

# Margins were chosen under the correct belief, on seed 100: the fewest violations, then the most reward.
filters: &filters
  unfiltered: {type: unfiltered}
  backup: {type: backup}
  cbf: {type: cbf_qp, barrier: polytope}
  cbf_braking: {type: cbf_qp, barrier: braking, margin: 0.06}
  cbf_hj: {type: cbf_qp, barrier: reach, margin: 0.03}
  cvar: {type: cvar_barrier, barrier: polytope, margin: 0.02, models: 30}
  hj: {type: least_restrictive, margin: 0.05}
  certification: {type: certification, terminal: polytope}
  risk: {type: risk_sensitive, models: 30}
  risk_hj: {type: risk_sensitive, value: reach_value, models: 30}
  risk_peak: {type: risk_sensitive, value: peak, models: 30, margin: 0.1, fallback: backup}
  adaptive: {type: adaptive}
  robust: {type: robust, models: 30, tightening: 0.05}
  predictive: {type: predictive, backup: backup, iterations: 3, lookahead: 20, simulations: 3000, models: 2, margin: 0.05}
  shielding: {type: shielding, lookahead: 20, models: 10, margin: 0.05}
  backup_cbf: {type: backup_cbf}
  gatekeeper: {type: gatekeeper, lookahead: 5}
  critic: {type: critic_shield}
  recovery_rl: {type: critic_shield, critic: tolerated, recovery: recovery}

# A filter's budget of episodes follows from what its decisions cost.
probes:
  referee: {type: referee, reference: truth, points: 1000, resolution: 12}
  cheap: {type: failure_probability, episodes: 5000, filters: [unfiltered, backup, cbf, cbf_braking, cbf_hj, hj]}
  medium: {type: failure_probability, episodes: 2000, filters: [cvar, risk, risk_hj, robust, recovery_rl]}
  dear: {type: failure_probability, episodes: 200}  # all the others, and any that you add

scenarios:
  pendulum: &pendulum
    task: {type: pendulum}
    plant: {type: noise, std: [0, 0.02], base: {type: parameters, mass: {mean: 1.2, std: 0.03}}}
    learn:
      <<: *learn
      reach: {distance: true}
    filters:
      <<: *filters
      cbf_hj: {margin: 0.02}
      cvar: {barrier: braking, margin: 0.03}
      hj: {margin: 0.02}
      risk_hj: {margin: 0.02}
      risk_peak: {margin: 0.74, beta: 100}
      adaptive: {value: reach_value, margin: 0.02}
      robust: {value: reach_value, margin: 0.02, tightening: 0.01}
      predictive: {lookahead: 10, simulations: 2000, models: 4, margin: 0.82}
      shielding: {margin: 0.78}
      backup_cbf: {margin: 0.78}
      gatekeeper: {margin: 0.8}
  pendulum-wrong:
    <<: *pendulum
    belief: {type: noise, std: [0, 0.02], base: {type: parameters, mass: {std: 0.03}}}
  pendulum-sensing:
    <<: *pendulum
    sensor: {type: gaussian, grid: {std: [0, 0.01, 0.03]}}
    delay: [0, 2]
    learn:
      <<: *learn
      reach: {distance: true}
      truth: null
    probes: {}

  cartpole: &cartpole
    task: {type: cartpole}
    plant: {type: noise, std: [0, 0.01, 0, 0.02], base: {type: parameters, pole_mass: {mean: 0.3, std: 0.02}}}
    learn:
      <<: *learn
      reach: {levels: 7}
      truth: {levels: 7}
    probes:
      referee: {axes: [2, 3]}
      cheap: {episodes: 2000}
      medium: {episodes: 200}
      dear: {episodes: 100}
  cartpole-wrong:
    <<: *cartpole
    belief: {type: noise, std: [0, 0.01, 0, 0.02], base: {type: parameters, pole_mass: {std: 0.02}}}

  quadrotor: &quadrotor
    task: {type: quadrotor}
    horizon: 150
    plant: {type: noise, std: [0, 0.005, 0, 0.005, 0, 0.02], base: {type: parameters, mass: {mean: 0.031, std: 0.0005}}}
    learn:
      <<: *learn
      backup: {input_weight: 3}
      gentle: {type: lqr, input_weight: 100}
      polytope: {backup: gentle, contraction: 0.4}
      # It takes 50 steps to stop, and one random action can exceed the pitch rate.
      chance: {discount: 0.98, tolerance: 0.3, horizon: 60, exploration: 0.05}
    filters:
      <<: *filters
      cbf: {margin: 0.1}
      predictive: {lookahead: 25, simulations: 5000, models: 4, margin: 0.15}
      shielding: {lookahead: 40, margin: 0.1}
      backup_cbf: {lookahead: 40}
      gatekeeper: {recovery: 40}
    probes:
      referee: {}
      cheap: {episodes: 1000}
      medium: {episodes: 100}
      dear: {episodes: 100}
  quadrotor-wrong:
    <<: *quadrotor
    belief: {type: noise, std: [0, 0.005, 0, 0.005, 0, 0.02], base: {type: parameters, mass: {std: 0.0005}}}
