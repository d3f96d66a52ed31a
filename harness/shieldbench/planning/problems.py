"""What is wrong with a suite. Problems are collected, so that all can be reported at once."""

import contextlib
from collections.abc import Iterator


class Problem(ValueError):
    """Something wrong at one key of a suite."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}" if key else message)
        self.key = key
        self.message = message


class Mismatch(Problem):
    """The parts are valid, but do not fit together."""


class Problems(Exception):
    """Several problems at once."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


@contextlib.contextmanager
def collecting(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        problems.append(problem)
    except Problems as several:
        problems += several.problems
