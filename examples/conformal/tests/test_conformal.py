import numpy as np
from shieldbench_conformal.filter import Conformal
from shieldbench_conformal.window import Window

import shieldbench as sb


def test_the_filter_keeps_the_contract():
    assert sb.check(Conformal).faults == []


def test_the_bound_is_missed_as_often_as_promised():
    errors = np.random.default_rng(0).standard_cauchy((100, 20_000))
    window = Window(99, miss=0.1)
    window.errors.extend(errors[:-1])
    assert abs((errors[-1] > window.bound()).mean() - 0.1) < 0.01
