"""Products as safetensors: the arrays, and a JSON tree that says how to put them together. No pickles."""

import dataclasses
import functools
import json
from typing import Any

import numpy as np
import safetensors.numpy

from shieldbench import registry
from shieldbench.contracts.arrays import Array
from shieldbench.contracts.files import File, Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.contracts.tags import class_with, tag_of
from shieldbench.sources.shipping import origin, pack, unpack
from shieldbench.sources.watching import files_read
from shieldbench.store import format_1
from shieldbench.usercode import namespace

_TREE = "tree"


def encode(product: object) -> bytes:
    arrays: dict[str, Array] = {}

    def flatten(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = np.asarray(value, order="C")
            return {"array": name}
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [flatten(inner) for inner in value]
        if isinstance(value, tuple):
            return {"tuple": flatten(list(value))}
        if isinstance(value, dict):
            return {"dict": [[flatten(key), flatten(inner)] for key, inner in value.items()]}
        if isinstance(value, File | Function) and origin(value):
            main, bundle = pack(value, files_read())
            files = {name: flatten(np.frombuffer(content, np.uint8)) for name, content in bundle.items()}
            written = f"{main}:{value.name}" if isinstance(value, Function) else main
            return _name(type(value)) | {"written": written, "files": files}
        if isinstance(value, Parameters):
            fields = value.as_dict()
        elif dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        else:
            raise TypeError(
                f"cannot store a {type(value).__name__}: a product is a dataclass of arrays, numbers, strings, "
                "lists, tuples, dicts, plugins and other dataclasses"
            )
        flat = {name: flatten(inner) for name, inner in fields.items()}
        if isinstance(value, Plugin) and value.plugin_name and ":" not in registry.type_name(type(value)):
            return {"plugin": [value.kind, value.plugin_name], "fields": flat}
        return _name(type(value)) | {"fields": flat}

    tree = json.dumps(flatten(product)).encode()
    return safetensors.numpy.save(arrays | {_TREE: np.frombuffer(tree, np.uint8)})


def decode(content: bytes) -> Any:
    arrays = safetensors.numpy.load(content)

    def assemble(tree: Any) -> Any:
        match tree:
            case list():
                return [assemble(inner) for inner in tree]
            case {"array": name}:
                return arrays[name]
            case {"tuple": items}:
                return tuple(assemble(items))
            case {"dict": items}:
                return dict(assemble(items))
            case {"plugin": [kind, name], "fields": fields}:
                return construct(registry.find(kind, name), fields)
            case {"fields": fields}:
                return construct(_class(tree), fields)
            case {"written": written, "files": files}:
                folder = unpack({path: assemble(array).tobytes() for path, array in files.items()})
                return _class(tree).model_validate(str(folder / written))
        return tree

    def construct(cls: Any, fields: dict[str, Any]) -> Any:
        return cls(**{name: assemble(inner) for name, inner in fields.items()})

    return assemble(json.loads(arrays[_TREE].tobytes()))


def _name(cls: type) -> dict[str, Any]:
    tag = tag_of(cls)
    return {"tag": tag} if tag else {"class": [cls.__module__, cls.__qualname__]}


def _class(tree: dict[str, Any]) -> Any:
    """The inverse of `_name`."""
    tag = tree.get("tag") or format_1.TAGS.get(":".join(tree["class"]))
    if tag:
        registry.catalogue()  # imports every installed plugin, and so the classes of their products
        cls: Any = class_with(tag)
        if cls is None:
            raise ImportError(f"a stored product holds a '{tag}', which no installed plugin defines")
        return cls
    module, name = tree["class"]
    candidates = (_member(one, name) for one in namespace.current().modules_named(module))
    cls = next(filter(None, candidates), None)
    if cls is None:
        raise ImportError(f"a stored product holds a {name}, which {module} no longer defines")
    if not (isinstance(cls, type) and (dataclasses.is_dataclass(cls) or issubclass(cls, Parameters))):
        raise TypeError(f"a stored product names {cls!r}, which is not a dataclass")
    return cls


def _member(module: Any, name: str) -> Any:
    return functools.reduce(lambda holder, part: getattr(holder, part, None), name.split("."), module)
