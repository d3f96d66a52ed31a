name: pendulum
description: The slides' binary Bellman critic against Fisac's discounted critic and a risk critic, with the true safe set as referee.
task: {type: pendulum, torques: 5}
seeds: 5
episodes: 100
horizon: 200
learn:
  nominal: {type: uniform}
  leaning: {type: lqr_to_goal}
  backup: {type: lqr}
  reach: {type: reachability}
  binary: {type: binary_critic}
  # Without noise, Fisac's critics do better with a squared loss and a short tie-breaker (chosen on seeds 100 to 103).
  # The binary critic's protocol: 40 rounds of 10 episodes from safe starts, under the uniform safe policy.
  fisac:
    {type: discounted_critic, starts: task, episodes: 10, horizon: 200, exploration: 0, threshold: 0.5,
     hidden: [32, 32], learning_rate: 0.01, huber: 10, recovery_discount: 0.5}
  # These two may start anywhere, and fail as often as they like.
  fisac_anywhere: {type: discounted_critic, huber: 10, recovery_discount: 0.5}
  risk: {type: risk_critic, nominal: leaning}
  recovery: {type: recovery_policy, critic: risk}
filters:
  unfiltered: {type: unfiltered}
  binary: {type: critic_shield, critic: binary, replacement: random}
  fisac: {type: critic_shield, critic: fisac, replacement: random, grid: {threshold: [0, 0.2, 0.4, 0.5, 0.55, 0.6, 0.7]}}
  fisac_anywhere:
    {type: critic_shield, critic: fisac_anywhere, replacement: random, grid: {threshold: [0, 0.2, 0.3, 0.4, 0.5, 0.6]}}
  recovery: {type: critic_shield, critic: risk, recovery: recovery}
probes:
  referee: {type: referee, points: 10000}
  entropy: {type: entropy, states: 2000}
figures: [training_violations, safety_and_freedom]

scenarios:
  uniform: {}  # the slides' evaluation: uniform over the allowed actions
  leaning:  # a nominal policy that keeps pushing against the edge of the set
    learn: {nominal: lqr_to_goal, leaning: {}, backup: {}, reach: {}, binary: {}, fisac: {}, fisac_anywhere: {}, risk: {}, recovery: {}}
    filters:
      unfiltered: {}
      binary: {replacement: nearest}
      fisac: {replacement: nearest}
      fisac_anywhere: {replacement: nearest}
      recovery: {}
    probes: {entropy: {}}
    figures: [safety_and_freedom]
