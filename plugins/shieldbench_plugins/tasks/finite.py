"""Tasks with finitely many states and actions, and models of them."""

from abc import abstractmethod

from shieldbench import Array, Model, Task


class FiniteTask(Task):
    """States and actions are still rows of numbers; tables are indexed by their places in `cells` and `choices`."""

    @property
    @abstractmethod
    def cells(self) -> Array:
        """Every state, (states, state)."""

    @property
    @abstractmethod
    def choices(self) -> Array: ...

    @property
    @abstractmethod
    def start_chances(self) -> Array:
        """The probability of starting in each cell, (states,)."""

    @abstractmethod
    def index(self, x: Array) -> Array:
        """The place in `cells` of the cell nearest to each state: from (n, state) to (n,)."""

    def nearest_state(self, x: Array) -> Array:
        cells: Array = self.cells[self.index(x)]
        return cells

    def action_index(self, u: Array) -> Array:
        """The place in `choices` of the one nearest to each action: from (n, action) to (n,)."""
        nearness = u @ self.choices.T - (self.choices**2).sum(axis=1) / 2
        places: Array = nearness.argmax(axis=1)
        return places

    @property
    def shape(self) -> tuple[int, int]:
        """Of a table over pairs of a state and an action."""
        return len(self.cells), len(self.choices)


class FiniteModel(Model):
    """A model whose transition probabilities can be read as well as sampled."""

    @property
    @abstractmethod
    def kernel(self) -> Array:
        """(states, actions, next states)."""
