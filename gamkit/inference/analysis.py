"""From a fit to its joint posterior and its terms' tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gamkit.arrays import Matrix
from gamkit.fitting.extraction import aliased_columns, design_coefficients
from gamkit.fitting.fit import Fit
from gamkit.formula.clusters import CovType
from gamkit.grid.matrices import dense, hstack, is_sparse
from gamkit.grid.threads import in_parallel, threads
from gamkit.inference.covariance import Covariance, Equations, ModelBased, covariances
from gamkit.inference.joint import JointSystem
from gamkit.inference.level_system import (
    LevelJointSystem,
    eliminated_levels,
)
from gamkit.inference.limits import check_joint_size
from gamkit.inference.posterior import (
    Deferred,
    Posterior,
    TermUncertainty,
)
from gamkit.inference.term_analysis import CurveAnalysis, term_analysis, unpenalised
from gamkit.inference.term_tests import (
    TermTests,
)
from gamkit.smoothers.plugin import Plugin

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Analysis:
    posterior: Posterior
    tests: tuple[TermTests, ...]
    constants: Matrix | None = None
    """The loadings of a `Distribution`'s constants, on the normals that its predictors share."""

    def detached(self) -> Analysis:
        """With nothing left to work out, and so no hold on the fit."""
        posterior = replace(self.posterior, smooths=tuple(self.posterior.smooths))
        return replace(self, posterior=posterior)


def analyse(fit: Fit, scale: float, df_scale: float, cov_type: CovType) -> Analysis:
    """`df_scale` is the residual df of an estimated `scale`, or infinity if the scale is known."""
    prepared = Preparation(fit, by_level=not cov_type.is_sandwich)
    model = ModelBased(prepared.system, scale, df_scale)
    no_constants = np.empty((0, prepared.system.size))
    (covariance,), _ = covariances([prepared.equations(model)], no_constants, cov_type)
    return prepared.analysis(model, covariance)


class Preparation:
    """A predictor's terms, reduced to their leading directions, and the system that they form.

    Where splines stood in for other smoothers, theirs is the probability model. A curve's squared
    error is then its pilot's, plus the square of its departure from the pilot.
    """

    def __init__(self, fit: Fit, by_level: bool = False) -> None:
        """With `by_level`, the levels of a `by` factor that has many are eliminated one by one."""
        has_pilot = fit.pilot is not None and all(
            t.spec.n_predictors < 3 for t in fit.problem.terms
        )
        self.fit, self.basis = fit, fit.pilot if fit.pilot and has_pilot else fit
        solution, problem = self.basis.solution, self.basis.problem
        levels = eliminated_levels(solution) if by_level else None
        check_joint_size(solution, levels)
        stored = dense if levels is None else _unchanged
        term = partial(term_analysis, self.basis, fit, stored)
        self._terms = self._for_each(term, range(len(problem.terms)))
        parametric = map(
            unpenalised, map(stored, solution.aliasing.columns[: problem.first_smooth])
        )
        absorbed = [k for k, term in problem.random_terms.items() if term.is_large]
        self._blocks = [*parametric, *(term.columns for term in self._terms)]
        self.system: Any = (
            JointSystem(solution, self._blocks, absorbed)
            if levels is None
            else LevelJointSystem(solution, self._blocks, levels)
        )

    def _for_each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Threads only contend over a small fit, and a user's smoother may not be safe on them."""
        problem = self.basis.problem
        is_shared = problem.is_large and not any(
            isinstance(term.spec.smoother, Plugin) for term in problem.terms
        )
        return in_parallel(function, items) if is_shared else list(map(function, items))

    def equations(self, model: ModelBased) -> Equations:
        return Equations(self.basis.solution, self._blocks, self.system, model)

    def analysis(self, model: ModelBased, covariance: Covariance) -> Analysis:
        """The `model`'s system is this one's own, or that once other predictors are allowed for."""
        fit, basis, terms, blocks = self.fit, self.basis, self._terms, self._blocks
        problem, has_pilot = basis.problem, basis is not fit
        system, scale, root = model.system, model.scale, covariance.root
        # Each smooth's bias has a normal variable of its own, after the system's, and so has β's.
        n_biases = len(terms) + has_pilot
        parametric = zip(blocks[: problem.first_smooth], system.model, strict=False)
        own = [dense(block.model @ root[span]) for block, span in parametric]
        for term in terms:
            if isinstance(term, CurveAnalysis) and term.means is not None:
                own[0][0] += self.system.mean(term.block, term.means, root)[0]
        params = design_coefficients(problem, _padded(np.vstack(own), n_biases))
        if has_pilot:
            params[:, -1] = fit.predictor.params - basis.predictor.params
        params[aliased_columns(fit.solution)] = 0.0

        def smooths() -> list[TermUncertainty]:
            whole = _padded(root, n_biases)
            with threads(1):
                return [term.uncertainty(system, whole, scale) for term in terms]

        tests = self._for_each(lambda term: term.tests(model, covariance), terms)
        return Analysis(Posterior(params, Deferred(smooths)), tuple(tests))


def _padded(root: Any, n_columns: int) -> Any:
    padded = hstack([root, np.zeros((root.shape[0], n_columns))])
    return padded.tocsr() if is_sparse(padded) else padded


def _unchanged(matrix: Any) -> Any:
    return matrix
