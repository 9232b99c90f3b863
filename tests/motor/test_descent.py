import numpy as np
import pytest

from icl_core.identification.fitting.descent import Point, Prior, most_probable


def test_two_parameters_that_do_the_same_survive_a_long_descent():
    def evaluate(trial):
        left, slopes = 1e12 * np.exp(-trial.sum()), np.full(2, 1e12 * np.exp(-trial.sum()))
        return Point(left**2, np.outer(slopes, slopes), slopes * left, trial)

    found = most_probable(evaluate, np.zeros(2), Prior(np.zeros(2), np.full(2, 1e30)), 40, lambda *_: False)
    assert found == pytest.approx([19.5, 19.5], rel=0.01)
