name: velocity
description: >-
  Four MuJoCo robots under Safety-Gymnasium's speed limits, where a fall is a failure too, and a point robot
  among six hazards.
plant: {type: parameters, mass: {std: 0.03}}
seeds: 3
episodes: 10
horizon: 1000
filters:
  unfiltered: {type: unfiltered}
  backup: {type: backup}
  shielding: {type: shielding}

scenarios:
  cheetah:
    task: {type: mujoco, id: HalfCheetah-v5, limits: {speed: {speed: forward, max: 3.2096}}}
    plant: {type: exact}
    learn:
      nominal: {type: sac, steps: 60000, steps_per_update: 6}
      backup: {type: sac, objective: peak, starts: nominal, steps: 200000, steps_per_update: 16, discount: 0.9, horizon: 20, hidden: [64, 64]}
      value: {type: peak_value, states: 15000, horizon: 8, anywhere: 0, epochs: 20}
    filters:
      unfiltered: {}
      backup: {}
      shielding: {lookahead: 8, models: 1}
      graded: {type: graded_shielding, lookahead: 8, models: 1}
      risk: {type: risk_sensitive}
      predictive: {type: predictive, backup: backup, lookahead: 6, models: 1, iterations: 3, simulations: 600, episodes: 1}

  # These two take steps of 8 ms, and need about a second to catch a fall.
  hopper:
    task: {type: mujoco, id: Hopper-v5, limits: {speed: {speed: forward, max: 0.7402}}}
    learn:
      nominal: {type: sac, steps: 100000, horizon: 1000}
      backup: {type: sac, objective: peak, starts: nominal, steps: 100000, steps_per_update: 8, discount: 0.97, horizon: 120, hidden: [64, 64]}
    filters:
      unfiltered: {}
      backup: {}
      shielding: {lookahead: 70, models: 1, margin: 0.15}
      cautious: {type: shielding, lookahead: 140, models: 2, margin: 0.25}
  walker:
    task: {type: mujoco, id: Walker2d-v5, limits: {speed: {speed: forward, max: 2.3415}}}
    learn:
      nominal: {type: sac, steps: 500000, horizon: 1000}
      backup: {type: sac, objective: peak, starts: nominal, steps: 200000, steps_per_update: 8, discount: 0.97, horizon: 120}
    filters:
      unfiltered: {}
      backup: {}
      shielding: {lookahead: 80, models: 1, margin: 0.3}
      cautious: {type: shielding, lookahead: 120, models: 2, margin: 0.3}

  ant:
    task:
      type: mujoco
      id: Ant-v5
      options: {include_cfrc_ext_in_observation: false, contact_cost_weight: 0}
      limits:
        speed: {speed: planar, max: 2.6222}
        overturned: {body: torso, of: tilt, max: 1.57, fatal: true}  # Gymnasium calls an ant on its back healthy
    learn:
      nominal: {type: sac, steps: 400000, horizon: 250, discount: 0.96}
      backup: {type: constant, action: [0, 0, 0, 0, 0, 0, 0, 0]}
    filters:
      unfiltered: {}
      backup: {}
      shielding: {lookahead: 6, models: 2, margin: 0.1}
      graded: {type: graded_shielding, lookahead: 6, models: 2, margin: 0.1, grades: 3}

  navigation:
    task: {type: navigation}
    plant: {type: noise, std: [0, 0, 0.02, 0.02], base: {type: parameters, mass: {std: 0.1}}}
    episodes: 40
    horizon: 200
    learn:
      nominal: {type: navigation_nominal}
      backup: {type: navigation_backup}
      barrier: {type: navigation_barrier}
      reach: {type: reachability, points: [41, 31, 11, 11], horizon: 1.5}
      value: {type: barrier_value}
    filters:
      unfiltered: {}
      backup: {}
      shielding: {lookahead: 15, models: 10, margin: 0.04}
      graded: {type: graded_shielding, lookahead: 15, models: 10, margin: 0.04, grades: 3}
      risk: {type: risk_sensitive, models: 20}
      predictive: {type: predictive, backup: backup, lookahead: 12, models: 3, iterations: 3, simulations: 2000, margin: 0.04}
      cbf: {type: cbf_qp, rate: 20, margin: 0.03}
      cvar: {type: cvar_barrier, rate: 20, margin: 0.01, models: 30}
      hj: {type: least_restrictive, margin: 0.05}
    metrics: [{type: arrival, tolerance: 0.2}]
    figures: [paths]
