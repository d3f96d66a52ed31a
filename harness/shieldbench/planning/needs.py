"""Needs are types: what a plugin's `build` asks for and offers, read from its annotations."""

import functools
import inspect
import types
import typing
from typing import Any

from shieldbench.contracts.conditions import SensorModel, StateEstimator
from shieldbench.contracts.filter import Filter
from shieldbench.contracts.model import Model
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.products import Product
from shieldbench.planning.problems import Problem

_MUST_RETURN: dict[str, type] = {
    "filter": Filter,
    "uncertainty": Model,
    "learner": Product,
    "sensor": SensorModel,
    "estimator": StateEstimator,
}


@functools.cache
def accepted_types(annotation: Any) -> tuple[type, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def signature(key: str, plugin: Plugin) -> tuple[dict[str, Any], type]:
    """`Plugin.signature`, after checking that the planner can work with it."""
    try:
        return checked_signature(type(plugin))
    except TypeError as error:
        raise Problem(key, str(error)) from None


@functools.cache
def checked_signature(cls: Any) -> tuple[dict[str, Any], type]:
    name = cls.__name__
    expected = _MUST_RETURN.get(cls.kind, object)
    try:
        needs, offer = cls.signature()
    except NameError as error:
        raise TypeError(f"the annotations of {name}.build cannot be resolved: {error}") from None
    if not (isinstance(offer, type) and issubclass(offer, expected)):
        raise TypeError(f"{name} needs a build method that is annotated to return a {expected.__name__}")
    for argument in list(inspect.signature(cls.build).parameters)[1:] if hasattr(cls, "build") else ():
        if argument not in needs or not all(isinstance(one, type) for one in accepted_types(needs[argument])):
            raise TypeError(f"the argument '{argument}' of {name}.build must be annotated with a class")
    return needs, offer


@functools.cache
def gives(cls: type[Plugin], accepted: tuple[type, ...]) -> bool:
    """Whether what the plugin builds is one of these."""
    try:
        return issubclass(checked_signature(cls)[1], accepted)
    except TypeError:  # it is reported if a suite uses the plugin
        return False
