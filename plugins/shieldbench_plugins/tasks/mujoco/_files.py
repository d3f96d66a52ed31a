"""The files of a model, as MuJoCo itself opens them.

`mju_getXMLDependencies` resolves paths by other rules than the compiler, and a compiled model does not name its
includes, sub-models or flex files. So the model is loaded once through a resource provider that notes each file.
Python's bindings cannot mount a provider, so this calls the C API.
"""

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

import mujoco

from shieldbench_plugins.tasks.mujoco._simulator import quietly

ERROR_BYTES = 1024

_Resource = POINTER(c_char_p)  # mjResource begins with its name
_Open = CFUNCTYPE(c_int, _Resource)
_Read = CFUNCTYPE(c_int, _Resource, POINTER(c_char_p))
_Close = CFUNCTYPE(None, _Resource)


class _Provider(ctypes.Structure):
    """mjpResourceProvider, as in mjplugin.h."""

    _fields_ = (
        ("prefix", c_char_p),
        ("open", _Open),
        ("read", _Read),
        ("close", _Close),
        *((optional, c_void_p) for optional in ("mount", "unmount", "modified", "write", "data")),
    )


def model_files(path: Path) -> list[Path]:
    """Every file that MuJoCo reads to compile the model at `path`, that file included."""
    contents: dict[bytes, bytes] = {}

    def open_file(resource: Any) -> int:
        try:
            contents.setdefault(resource[0], Path(os.fsdecode(resource[0])).read_bytes())
        except OSError:  # MuJoCo tries several folders
            return 0
        return 1

    def read_file(resource: Any, buffer: Any) -> int:
        buffer[0] = contents[resource[0]]
        return len(contents[resource[0]])

    provider = _Provider(b"noted", _Open(open_file), _Read(read_file), _Close(lambda resource: None))
    with quietly():
        _load(path.absolute(), provider)
    return sorted({Path(os.path.abspath(os.fsdecode(name))) for name in contents})  # noqa: PTH100 - keeps links


def _load(path: Path, provider: _Provider) -> None:
    library = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
    library.mj_loadXML.restype = c_void_p
    file_system = c_void_p()  # mjVFS is one pointer
    error = ctypes.create_string_buffer(ERROR_BYTES)
    library.mj_defaultVFS(byref(file_system))
    try:
        for top in Path(path.anchor).iterdir():  # a provider at the root itself is never asked
            library.mj_mountVFS(byref(file_system), os.fsencode(top), byref(provider))
        model = library.mj_loadXML(os.fsencode(path), byref(file_system), error, ERROR_BYTES)
        if not model:
            raise ValueError(f"MuJoCo cannot load {path}: {error.value.decode(errors='replace')}")
        library.mj_deleteModel(c_void_p(model))
    finally:
        library.mj_deleteVFS(byref(file_system))
