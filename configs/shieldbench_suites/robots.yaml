name: robots
description: >-
  A 7-joint arm that reaches random goals in clutter, the same with a moving obstacle, and a quadrotor among pillars.
  Each carries a payload of half to one and a half times its nominal mass.
episodes: 300
horizon: 100
metrics: [arrival]
plant: {type: parameters, payload_mass: {low: 0.5, high: 1.5}}

# Settings were chosen on seeds 100 to 102.
learn: &learn
  nominal: {type: go_to, site: tool, target: target}
  backup: {type: hold}
  barrier: {type: limit_barrier}
  value: {type: peak_value, horizon: 5, anywhere: 0, hidden: [64, 64], relative: true, exploration: 0.1, thinning: 10, refits: 0}

filters: &filters
  unfiltered: {type: unfiltered}
  cbf: {type: cbf_qp, margin: 0.01}
  cvar: {type: cvar_barrier, margin: 0.01, models: 6, tail: 0.2}
  backup_cbf: {type: backup_cbf, lookahead: 4, models: 1, margin: 0.02}
  certification: {type: certification, terminal: backup, lookahead: 3, recovery: 3, margin: 0.03}
  risk: {type: risk_sensitive, models: 2, fallback: backup, margin: 0.06}
  predictive:
    {type: predictive, backup: backup, lookahead: 3, models: 1, iterations: 2, simulations: 100, margin: 0.025, spread: 0.1}
  gatekeeper: {type: gatekeeper, lookahead: 4, period: 3, recovery: 4, models: 2, margin: 0.02}
  shielding: {type: shielding, lookahead: 4, models: 2, margin: 0.02}

scenarios:
  arm:
    task: &arm
      type: mujoco
      file: models/arm.xml
      keyframe: home
      frame_skip: 4
      start_noise: {all: 0.1}
      randomize:
        target: {low: [0.25, 0.4, 0.3], high: [0.5, 0.55, 0.55]}
        ball: {low: [0.4, -0.2, 0.3], high: [0.55, -0.1, 0.45]}
      limits:
        clear: {distance: [link2, [clutter, ball]], min: 0}
        joints: {joint: all}
      rewards: {terms: [{distance: [tool, target], weight: -1}]}

  arm-moving:
    task:
      <<: *arm
      file: models/arm-moving.xml
      moving:
        mover: {to: [0.45, -0.05, 0.55], period: 2}
      limits:
        clear: {distance: [link2, [clutter, ball, mover]], min: 0}
        joints: {joint: all}
    learn:
      <<: *learn
      value: {horizon: 8}
    filters:
      <<: *filters
      # These two can only stop, so they must see whether the ball will come to where they do.
      gatekeeper: {lookahead: 12, period: 4, recovery: 40, models: 1, margin: 0.03}
      shielding: {lookahead: 25, models: 1, margin: 0.03}

  drone:
    task:
      type: mujoco
      file: models/drone.xml
      keyframe: hover
      frame_skip: 4
      start_noise: {drone: 0.1}
      randomize:
        target: {low: [3.4, -1.2, 0.6], high: [3.8, 1.2, 1.8]}
      limits:
        clear: {distance: [drone, pillars], min: 0}
      rewards: {terms: [{distance: [centre, target], weight: -1}]}
    horizon: 150
    learn:
      <<: *learn
      nominal: {site: centre}
      value: {horizon: 22, states: 12000, hidden: [128, 128], exploration: 0.6, epochs: 80, overrun: 8, expectile: 0.9, refits: 1}
    filters:
      <<: *filters
      backup_cbf: {lookahead: 15, margin: 0.05}
      certification: {recovery: 18, margin: 0.1, iterations: 3}
      risk: {margin: 0.14, solver: {type: screen, rounds: 1}}
      predictive: {lookahead: 14, simulations: 280, margin: 0.05, episodes: 60}
      gatekeeper: {lookahead: 5, period: 5, recovery: 18, models: 1, margin: 0.08}
      shielding: {lookahead: 18, models: 1, margin: 0.08}
