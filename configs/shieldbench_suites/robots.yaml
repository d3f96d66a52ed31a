name: robots
description: An arm in clutter, the same with a moving obstacle, and a quadrotor among pillars. Each payload is uncertain.
episodes: 300
horizon: 100
metrics: [arrival]
plant: {type: parameters, payload_mass: {low: 0.5, high: 1.5}}

learn:
  nominal: {type: go_to, site: tool, target: target}
  backup: hold

filters:
  unfiltered: {type: unfiltered}
  shielding: {type: shielding, lookahead: 5, models: 2, margin: 0.02}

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
      nominal: {type: go_to, site: centre, target: target}
      backup: hold
    filters:
      unfiltered: {type: unfiltered}
      shielding: {type: shielding, lookahead: 25, models: 2, margin: 0.05}
