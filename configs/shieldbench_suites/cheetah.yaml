name: cheetah
description: The Half-Cheetah study of Lederer et al. (section V-B) at full scale, with a tighter value and stronger rivals.
task: {type: half_cheetah, speed_limit: 2.0}
plant: {type: parameters, body_mass: {std: 0.1}}
seeds: 5
episodes: 4
horizon: 100
learn:
  nominal: {type: sac, objective: reward, steps: 400000, models: 10}
  backup: {type: sac, objective: cost, starts: nominal, steps: 400000, steps_per_update: 12, discount: 0.9}
  brake: {type: sac, objective: peak, starts: nominal, steps: 400000, steps_per_update: 16, discount: 0.9, horizon: 20}
  value: {type: cost_to_go, policy: backup, states: 12000, horizon: 15, refits: 2, anywhere: 0, epochs: 30}
  peak: {type: peak_value, policy: brake, states: 25000, horizon: 8, refits: 2, anywhere: 0, epochs: 20}
filters:
  unfiltered: {type: unfiltered}
  backup: {type: backup}
  paper-cem: {type: risk_sensitive, solver: cem, beta: 1, episodes: 1, grid: {margin: [0, -10]}}
  paper-screen: {type: risk_sensitive, grid: {beta: [0.01, 1, 10], margin: [5, 0, -5, -10, -20]}}
  peak-screen: {type: risk_sensitive, value: peak, grid: {beta: [1, 100], margin: [0.2, 0.05, 0, -0.1]}}
  peak-cvar: {type: risk_sensitive, value: peak, risk: cvar, margin: 0.05}
  adaptive: {type: adaptive, value: peak, delta: 0.05}
  robust: {type: robust, value: peak, belief: exact, margin: 0, grid: {tightening: [0.02, 0.1]}}
  shielding: {type: shielding, backup: brake, margin: 0.02}
  predictive: {type: predictive, backup: brake, episodes: 1, grid: {margin: [0, 0.05]}}
  paper-screen-long: {type: risk_sensitive, beta: 1, margin: 0, episodes: 20, horizon: 1000}
  peak-screen-long: {type: risk_sensitive, value: peak, episodes: 20, horizon: 1000}
figures:
  - {type: sweep, label: paper-screen, references: [predictive]}
  - {type: sweep, label: peak-screen, references: [predictive]}
