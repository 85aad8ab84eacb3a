"""Least squares for the cost model's constants, so that it ranks each part's candidates well."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

LEVEL_WEIGHT = 0.35
"""The weight of a part's overall time, which matters only where parts are compared."""
REGRET_WEIGHT = 1.5
SHARPNESS = 40
"""A candidate that is predicted 2.5% slower counts as e times less likely to be chosen."""
PRIOR_WEIGHT = 0.2
"""Holds a constant near its starting value if the trials say nothing about it."""
OUTLIER = 0.1


@dataclass(frozen=True)
class Measured:
    """The trials of many parts, side by side."""

    seconds: Vector
    part: NDArray[np.intp]  # Which part each trial belongs to, in ascending order.
    weights: Vector  # One for each part.

    def totals(self, values: Vector) -> Vector:
        return np.bincount(self.part, values)

    def least(self, values: Vector) -> Vector:
        return np.minimum.reduceat(values, np.flatnonzero(np.diff(self.part, prepend=-1)))

    def regrets(self, predicted: Vector) -> Vector:
        """For each part, the time of the first choice over that of the best candidate."""
        is_first = predicted == self.least(predicted)[self.part]
        return self.least(np.where(is_first, self.seconds, np.inf)) / self.least(self.seconds)

    def residuals(self, predicted: Vector) -> Vector:
        """Errors within each part, in its level, and the expected loss of the model's choice."""
        slower = np.log(self.seconds / self.least(self.seconds)[self.part])
        errors = np.log(predicted / self.seconds)
        # Candidates that are far behind need only be recognised as such.
        care = np.exp(-slower)
        care /= self.totals(care)[self.part]
        levels = self.totals(care * errors)
        chances = (self.least(predicted)[self.part] / predicted) ** SHARPNESS
        regrets = self.totals(chances * slower) / self.totals(chances)
        weights = np.sqrt(self.weights)
        return np.concatenate(
            [
                weights[self.part] * np.sqrt(care) * _robust(errors - levels[self.part]),
                weights * LEVEL_WEIGHT * _robust(levels),
                weights * REGRET_WEIGHT * _robust(regrets),
            ]
        )


def _robust(errors: Vector) -> Vector:
    """Its square grows as the square of small errors, and only linearly with large ones."""
    return errors * np.sqrt(2 / (1 + np.hypot(1, errors / OUTLIER)))


def fit(
    predict: Callable[[Sequence[float]], Vector], measured: Measured, start: Vector, rounds: int
) -> Vector:
    """Levenberg-Marquardt over the logarithms of the constants, which keeps them positive."""

    def residuals(logs: Vector) -> Vector:
        return np.append(measured.residuals(predict(start * np.exp(logs))), PRIOR_WEIGHT * logs)

    logs, damping, step = np.zeros(len(start)), 1.0, 0.01
    errors = residuals(logs)
    for _ in range(rounds):
        slopes = np.array([residuals(logs + step * unit) - errors for unit in np.eye(len(logs))])
        curvature, gradient = slopes @ slopes.T / step**2, slopes @ errors / step
        while damping < 1e4:
            tried = logs - np.linalg.solve(curvature + damping * np.eye(len(logs)), gradient)
            if (better := residuals(tried)) @ better < errors @ errors:
                logs, errors, damping = tried, better, damping / 3
                break
            damping *= 4
        else:
            break
    return start * np.exp(logs)
