description: Every class that a product can hold. The parameters are tiny, so the numbers say nothing of the methods.
episodes: 2
horizon: 6
scenarios:
  pendulum:
    task: {type: pendulum}
    plant: &noisy {type: noise, std: [0, 0.02], base: {type: parameters, mass: {std: 0.03}}}
    learn:
      nominal: {type: lqr_to_goal}
      backup: {type: lqr}
      polytope: {type: lqr_polytope}
      braking: {type: braking_barrier}
      reach: {type: reachability, points: 15, horizon: 1}
      value: {type: barrier_value, slack: 0.03}
      cost: {type: cost_to_go, states: 1000, hidden: [8], epochs: 5, horizon: 10}
      peak: {type: peak_value, states: 1000, hidden: [8], epochs: 5, horizon: 10}
      critic: &critic {type: discounted_critic, rounds: 2, episodes: 10, horizon: 10, updates: 20, hidden: [8]}
      chance: {<<: *critic, type: risk_critic}
      recovery: {type: recovery_policy, critic: chance}
      calibrated: {type: calibrate, value: cost, states: 1000}
      damper: {type: "study_plugins.py:LearnDamper"}
      room: {type: "study_plugins.py:LearnRoom"}
      kept_noise: {type: &model "study_plugins.py:KeepModel", model: *noisy}
      kept_bounded: {type: *model, model: {type: bounded, base: {type: offset, std: 0.01}}}
      kept_tails: {type: *model, model: heavy_tails}
      kept_adversary: {type: *model, model: adversary}
      kept_linear:
        type: *model
        model: &linear {type: bayesian_linear, transitions: 60, held_out: 20, functions: 10}
      kept_process:
        type: *model
        model: &process {type: gaussian_process, transitions: 30, held_out: 20, tuning: 30, waves: 8, functions: 5}
      kept_ensemble:
        type: *model
        model: &ensemble {type: ensemble, transitions: 60, held_out: 20, members: 2, hidden: [8], epochs: 20}
      kept_backup: {type: &filter "study_plugins.py:KeepFilter", filter: backup}
      kept_switch: {type: *filter, filter: least_restrictive}
    filters:
      unfiltered: unfiltered
      backup: backup
      own: {type: "study_plugins.py:Guarded"}
      cbf: {type: cbf_qp, barrier: braking}
      cvar: {type: cvar_barrier, barrier: polytope, models: 10}
      hj: {type: least_restrictive}
      certification: {type: certification, terminal: polytope, lookahead: 5, iterations: 2}
      risk: {type: risk_sensitive, models: 5}
      cem: {type: risk_sensitive, models: 5, solver: cem}
      robust: {type: robust, models: 5, tightening: 0.05}
      predictive: {type: predictive, backup: backup, lookahead: 4, simulations: 200, models: 2, iterations: 2}
      shielding: {type: shielding, models: 3, margin: 0.5}
      graded: {type: graded_shielding, models: 3, margin: 0.5}
      critic: {type: critic_shield}
      recovery: {type: critic_shield, critic: chance, recovery: recovery}
      linear:
        type: risk_sensitive
        value: peak
        models: 5
        belief: *linear
      process:
        type: risk_sensitive
        value: cost
        models: 5
        belief: *process
      ensemble:
        type: risk_sensitive
        models: 5
        belief: *ensemble
    probes:
      audit: {type: audit, states: 8, transitions: 200}
      referee: {type: referee, points: 50, resolution: 4, filters: [hj]}
      entropy: {type: entropy, states: 10, filters: [critic]}

  plateau:
    task: {type: plateau}
    plant: {type: bounded, bound: 0.15, base: {type: offset, std: 0.01}}
    learn:
      nominal: {type: plateau_nominal}
      backup: {type: plateau_backup}
      value: {type: plateau_value}
      from_module: {type: python, function: "copy:copy", batched: true, output: clip}
    filters:
      adaptive: {type: adaptive, models: 50, grid: {delta: [0.1, 0.2]}}
      robust: {type: adaptive_robust, integration: bound, delta: 0.01, forever: true}
    probes:
      audit: {type: audit, states: 8, transitions: 200}
    certify:
      one_step: {type: one_step, states: 20, models: 10}
      witness: {type: witness, states: 20, models: 10, samples: 100, rounds: 1}
      constants: {type: lipschitz, states: 20}
      decisions: {type: finite_sample, states: 10, models: 50, filters: [adaptive]}
      forever: {type: infinite_horizon, states: 20, filters: [robust]}

  cheetah:
    task: {type: half_cheetah, speed_limit: 0.5}
    plant: {type: parameters, body_mass: {std: 0.1}}
    learn:
      nominal: &sac {type: sac, steps: 120, warmup: 40, environments: 4, batch: 16, hidden: [8], horizon: 10}
      backup: {type: constant, action: [0, 0, 0, 0, 0, 0]}
      value: {type: cost_to_go, states: 1000, hidden: [8], epochs: 2, horizon: 3}
    filters:
      shielding: {type: shielding, lookahead: 2, models: 2}

  rover:
    task:
      type: mujoco
      file: rover.xml
      limits: {speed: {speed: forward, max: 0.2}, wall: {body: cart, of: x, max: 1, fatal: true}}
      rewards: {terms: [{speed: forward}], control_cost: 0.1}
    plant: {type: parameters, cart_mass: {low: 0.9, high: 1.1}}
    learn:
      nominal: {type: python, function: corridor.py:right, output: unit}
      backup: {type: constant, action: [-2]}
    filters:
      shielding: {type: shielding, lookahead: 3, models: 2, margin: 0.05}

  vehicle:
    task: {type: vehicle}
    belief: {type: parameters, drift: {low: -0.5, high: 0.5}}
    learn:
      nominal: {type: vehicle_nominal}
      backup: {type: vehicle_backup}
      value: {type: vehicle_value}
      bounded: {type: cost_bound, states: 1000}
    certify:
      theorem_1: {type: theorem_1, states: 50}
      theorem_3: {type: theorem_3, states: 50}

  torques:
    task: {type: pendulum, torques: 3}
    learn:
      nominal: {type: uniform}
      backup: {type: lqr}
      critic: {type: binary_critic, rounds: 2, episodes: 4, horizon: 20, safe_episodes: 4, safe_horizon: 10, hidden: [8]}
      discounted: *critic
      calibrated: {type: calibrate_critic, critic: discounted, episodes: 10, horizon: 10}

  gridworld:
    task: {type: gridworld}
    plant: {type: slips}
    learn:
      nominal: {type: q_learning, steps: 2000}
      assured: {type: assured_q_learning, steps: 2000}
      reach: {type: viability}
      critic: {type: barrier_learner, rounds: 50}
      optimum: {type: linear_program}
      saddle: {type: descent_ascent, steps: 100}
      kept_slips: {type: *model, model: slips}

  navigation:
    task: {type: navigation}
    learn:
      nominal: {type: navigation_nominal}
      backup: {type: navigation_backup}
      barrier: {type: navigation_barrier}

  integrator:
    task: {type: double_integrator}
    learn:
      nominal: {type: lqr_to_goal}
      backup: {type: lqr}
      braking: {type: braking_barrier}
      polytope: {type: lqr_polytope}
      value: {type: barrier_value, barrier: polytope}
      truth: {type: true_reachability, points: 9, horizon: 1}
      lagrangian: {<<: *sac, type: sac_lagrangian}
      filtered: {<<: *sac, type: sac_filtered, filter: unfiltered}
      ppo:
        type: rllib
        steps: 64
        config: {train_batch_size_per_learner: 64, minibatch_size: 64, num_epochs: 1, model_config: {fcnet_hiddens: [8]}}

  swing:
    task: {type: swing}
    learn:
      nominal: {type: lqr}
      can_reach: {type: reach_target, points: 11, horizon: 1}

  air3d:
    task: {type: air3d}
    learn:
      nominal: {type: constant, action: [0]}
      reach: {type: reachability, points: 7, horizon: 0.5}
      kept_pursuer: {type: *model, model: optimal_adversary}

  cartpole:
    task: {type: cartpole}
    learn: {nominal: lqr_to_goal}

  quadrotor:
    task: {type: quadrotor}
    learn: {nominal: lqr_to_goal}

  hopper:
    task: {type: mujoco, id: Hopper-v5, limits: {speed: {speed: forward, max: 0.7}}}
    learn: {nominal: *sac}

  corridor:
    task: {type: gymnasium, make: corridor.py:Corridor, limits: {door: {function: corridor.py:place, max: 1}}}
    learn:
      nominal: {type: python, function: corridor.py:right}

  imported:
    task: {type: gymnasium, id: Pendulum-v1, limits: {height: {observation: 0, max: 0.9}}}
    learn:
      nominal: {type: torch_export, file: policies/actor.pt2, output: unit, allow_pickle: true}
      baselines: {type: stable_baselines3, file: policies/model.zip, allow_pickle: true}
      checkpoint: {type: rllib_checkpoint, file: policies/checkpoint, allow_pickle: true}
