"""The paper's figures of single models and of functions."""

import numpy as np
from scipy.special import entr

from .. import theory
from ..clamping.selection import RULES
from ..clamping.summation import clamp_and_sum
from ..elimination.methods import exact
from ..graph.shapes import complete, lamp
from ..models import IsingModel
from ..variational.bethe import bethe
from .settings import StudyRow

LAMP = IsingModel.from_agreements(
    [0.5, -1, 0.3, 0.2, -0.4, 0.1, 1, -1, 0.6, -0.7], lamp(), [4, 3, 5, 2, 6, 4, 3, 4, 5, 6, 4, 5]
)
COUNTER_EXAMPLE = IsingModel.from_agreements(np.zeros(4), complete(4), [-2, 2, 2, 2, 2, 2])


def every_clamp(model: IsingModel) -> list[StudyRow]:
    """Bethe with no clamp, then with each variable clamped, and the rules that pick that variable."""
    log_z = exact(model).log_z
    picks = {rule: clamp_and_sum(model, count=1, select=rule).clamped[0] for rule in RULES}
    estimates: dict[int | None, float] = {None: bethe(model).log_z}
    estimates |= {index: clamp_and_sum(model, variables=[index]).log_z for index in range(len(model.fields))}
    return [
        {
            "variable": variable,
            "exact_log_z": log_z,
            "log_z": estimate,
            "log_z_error": abs(estimate - log_z),
            "picked_by": " ".join(rule for rule in RULES if picks[rule] == variable),
        }
        for variable, estimate in estimates.items()
    ]


def entropy_ratios() -> list[StudyRow]:
    """f_c(x) for several c."""
    return [
        {"c": slope, "x": step / 100, "ratio": float(theory.entropy_ratio(slope, step / 100))}
        for slope in (-2, -1, 0, 1, 2)
        for step in range(101)
    ]


def constrained_optima() -> list[StudyRow]:
    """log Z_Bi(x) and A_i(x) on the lamp, for a variable on its cycles and one off them, and on the other."""
    rows = []
    for name, model, variable in (
        ("lamp", LAMP, 3),
        ("lamp", LAMP, 5),
        ("counter-example", COUNTER_EXAMPLE, 0),
    ):
        for x in (step / 40 for step in range(41)):
            value = theory.constrained_optimum(model, variable, x).log_z
            less_entropy = value - float(entr(x) + entr(1 - x))
            rows.append({"model": name, "variable": variable, "x": x, "log_z": value, "a": less_entropy})
    return rows
