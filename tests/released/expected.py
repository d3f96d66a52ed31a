"""The values that ea67cf0 gave, and how closely they must be met."""

import json
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("format_1") / "expected"


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def assert_same(found, expected):
    """Networks compute in float32, whose rounding differs between processors."""
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-4, err_msg=name, strict=True)
