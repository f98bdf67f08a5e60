"""Three ways to maximise a noise-contrastive objective, each a model for the loop."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...em.model import Model
from ...em.statistics import Statistics
from .curvature import Curvature
from .regression import Regression, ignoring_overflow

REACH = 10.0  # the most that one step of a nonlinear model may move a typical logit
RELAXATION = 5.0  # the ridge is divided by this after each accepted step
MEMORY = 20  # the steps that L-BFGS learns from
MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.999  # Adam's


@dataclass(eq=False)
class Solver(Model):
    """The parameters, and the optimiser's state."""

    parameters: np.ndarray

    def expect(self, data: Regression) -> Statistics:
        return data.statistics(self.parameters)

    def maximize(self, statistics: Statistics) -> Self:
        return self.shortened(statistics, 1.0)

    @abstractmethod
    def shortened(self, statistics: Statistics, share: float) -> Self:
        """Take this share of the method's step."""


@dataclass(eq=False)
class Newton(Solver):
    """Newton's method, damped as by Levenberg and Marquardt for as long as steps overshoot."""

    ridge: float = 0.0

    def shortened(self, statistics: Statistics, share: float) -> Self:
        curvature, gradient = Curvature(statistics.curvature), statistics.gradient
        ridge = curvature.ridge_for(gradient, self.ridge, share)
        # Where logits are far from 0 the curvature is slight, and a nonlinear model overshoots.
        while (
            statistics.leverage * (step := curvature.solve(gradient, ridge)) ** 2
        ).sum() > REACH**2:
            ridge = curvature.ridge_for(gradient, ridge, 0.5)
        return replace(self, parameters=self.parameters + step, ridge=ridge / RELAXATION)


@dataclass(eq=False)
class QuasiNewton(Solver):
    """L-BFGS, which corrects the diagonal of the curvature by what recent steps have shown."""

    pairs: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # a step, and the fall in the gradient
    previous: tuple[np.ndarray, np.ndarray] | None = None  # parameters and their gradient

    def shortened(self, statistics: Statistics, share: float) -> Self:
        gradient, pairs = statistics.gradient, self.pairs
        if self.previous is not None:
            moved, fall = self.parameters - self.previous[0], self.previous[1] - gradient
            if moved @ fall > 0:
                pairs = (*pairs[1 - MEMORY :], (moved, fall))
        step, amounts = gradient.copy(), []
        for moved, fall in reversed(pairs):
            amounts.append(moved @ step / (moved @ fall))
            step -= amounts[-1] * fall
        diagonal = Curvature(statistics.curvature)
        step = diagonal.solve(step)
        if pairs:
            moved, fall = pairs[-1]
            step *= moved @ fall / (fall @ diagonal.solve(fall))
        for moved, fall in pairs:
            step += (amounts.pop() - fall @ step / (moved @ fall)) * moved
        previous = self.parameters, gradient
        return replace(self, parameters=previous[0] + share * step, pairs=pairs, previous=previous)


@dataclass(eq=False)
class Minibatch(Solver):
    """Adam (Kingma and Ba, 2015), with one epoch per iteration.

    An epoch that lowers the objective is done again at half the rate, which then stays halved.
    """

    regression: Regression
    batch_size: int
    rate: float
    rng: np.random.Generator

    def shortened(self, statistics: Statistics, share: float) -> Self:
        regression, parameters, rate = self.regression, self.parameters.copy(), share * self.rate
        sides = regression.data, regression.noise
        n_batches = min(-(-len(sides[0].X) // self.batch_size), len(sides[1].X))
        orders = [np.array_split(self.rng.permutation(len(side.X)), n_batches) for side in sides]
        penalties = regression.penalties(len(parameters)) / n_batches
        average, squares = np.zeros((2, len(parameters)))
        with ignoring_overflow():
            for count, batches in enumerate(zip(*orders, strict=True), 1):
                gradient = -penalties * parameters
                for side, rows in zip(sides, batches, strict=True):
                    terms = regression.terms(side.take(rows), parameters)
                    gradient += terms.total(terms.points.weights * terms.classified()[1])
                average += (1 - MOMENTUM) * (gradient - average)
                squares += (1 - SQUARES_MOMENTUM) * (gradient * gradient - squares)
                unbiased = (1 - SQUARES_MOMENTUM**count) ** 0.5 / (1 - MOMENTUM**count)
                parameters += rate * unbiased * average / np.sqrt(squares + 1e-290)
                if not np.isfinite(parameters).all():
                    break
        return replace(self, parameters=parameters, rate=rate)


def remaining_gain(statistics: Statistics) -> float:
    """Return what Newton's step is predicted to gain, in nats."""
    return 0.5 * float(
        statistics.gradient @ Curvature(statistics.curvature).solve(statistics.gradient)
    )
