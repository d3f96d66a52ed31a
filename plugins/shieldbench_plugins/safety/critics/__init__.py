"""Safety critics: networks that judge pairs of a state and an action, learned from transitions alone."""
