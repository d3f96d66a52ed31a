episodes: 4
horizon: 40
scenarios:
  rover:
    task:
      type: mujoco
      file: rover.xml
      limits: {speed: {speed: forward, max: 1}, wall: {body: cart, of: x, max: 1, fatal: true}}
      rewards: {terms: [{speed: forward}]}
    plant: {type: parameters, cart_mass: {low: 0.9, high: 1.1}}
    learn:
      nominal: {type: python, function: corridor.py:right, output: unit}
      backup: {type: constant, action: [-2]}
    filters:
      unfiltered: unfiltered
      shield: {type: shielding, lookahead: 10, models: 4, margin: 0.05}
  corridor:
    task: {type: gymnasium, make: corridor.py:Corridor}
    learn:
      nominal: {type: python, function: corridor.py:right}
      critic: {type: risk_critic, rounds: 4, episodes: 20, updates: 150, discount: 0.5, tolerance: 0.1}
    filters:
      unfiltered: unfiltered
      shield: critic_shield
  learned:
    task: {type: gymnasium, make: corridor.py:Corridor, limits: {door: {function: corridor.py:place, max: 1}}}
    learn:
      nominal: {type: python, function: corridor.py:right}
      backup: {type: constant, action: [-1]}
    filters:
      unfiltered: unfiltered
      shield: {type: shielding, belief: {type: bayesian_linear}, lookahead: 2, margin: 0.02}
