description: The settings in which `shieldbench check` tries a plugin. Their products take a second at most.
episodes: 8
horizon: 100
scenarios:
  pendulum: &pendulum
    task: {type: pendulum}
    plant: {type: noise, std: [0, 0.02], base: {type: parameters, mass: {std: 0.03}}}
    learn:
      nominal: {type: lqr_to_goal}
      backup: {type: lqr}
      reach: {type: reachability, points: 41, horizon: 2}
      polytope: {type: lqr_polytope}
      value: {type: barrier_value, barrier: reach, slack: 0.03}
      critic: {type: discounted_critic, rounds: 2, episodes: 50, updates: 50, hidden: [16]}
  pendulum with discrete actions:
    <<: *pendulum
    task: {type: pendulum, torques: 5}
    plant: {type: bounded, bound: 0.01}
  vehicle:
    task: {type: vehicle, max_speed: 0.04}
    plant: {type: parameters, drift: {low: -0.01, high: 0.01}}
    learn:
      nominal: {type: vehicle_nominal}
      backup: {type: vehicle_backup}
      value: {type: vehicle_value}
  gridworld:
    task: {type: gridworld}
    plant: {type: slips}
    horizon: 30
    learn:
      nominal: {type: uniform}
      backup: {type: constant, action: [0, 1]}
      critic: {type: barrier_learner}
