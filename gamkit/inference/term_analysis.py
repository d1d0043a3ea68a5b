"""Each kind of term's columns in the joint system, and its errors and tests from that system."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import diags_array

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import blaming
from gamkit.fitting.fit import Fit
from gamkit.fitting.warping import doubt_about_warp
from gamkit.grid.matrices import block_diagonal, block_slices, dense, hstack, is_sparse
from gamkit.inference.bias import smoothing_bias
from gamkit.inference.covariance import Covariance, ModelBased
from gamkit.inference.directions import (
    is_judged_locally,
    leading_directions,
)
from gamkit.inference.joint import Columns, JointSystem
from gamkit.inference.level_system import (
    LevelJointSystem,
    level_concurvity,
    level_loadings,
)
from gamkit.inference.noise import df_beside_noise, noise_test
from gamkit.inference.posterior import (
    CurveUncertainty,
    LevelNormals,
)
from gamkit.inference.reported import reported_errors
from gamkit.inference.term_tests import (
    Alternatives,
    TermTests,
    large_variance_test,
    outlier_scores,
    variance_tests,
)
from gamkit.smoothers.curves import Trend
from gamkit.terms.noise import NoiseTerm
from gamkit.terms.uncertainty import CoefficientErrors, RandomUncertainty


def term_analysis(
    basis: Fit, reported: Fit, stored: Callable[[Any], Any], position: int
) -> CurveAnalysis | _RandomAnalysis | _AbsentAnalysis:
    with blaming(basis.problem.terms[position].spec.label):
        if position in basis.solution.aliasing.duplicates:
            return _AbsentAnalysis(basis, position)
        if position in basis.problem.random_terms:
            return _RandomAnalysis(basis, position)
        return CurveAnalysis(basis, position, None if reported is basis else reported, stored)


def unpenalised(model: Matrix) -> Columns:
    return Columns(model, 0.0, np.empty((model.shape[0], 0)))


class _TermAnalysis:
    columns: Columns

    def __init__(self, fit: Fit, position: int) -> None:
        self.solution, self.position = fit.solution, position
        self.block, cells = fit.problem.first_smooth + position, fit.problem.smooth_slices[position]
        self.values, self.scores = fit.solution.coefficients[cells], fit.solution.scores[cells]


class CurveAnalysis(_TermAnalysis):
    """Its columns are its trends that are not aliased, then each level's leading directions."""

    def __init__(
        self, fit: Fit, position: int, reported: Fit | None, stored: Callable[[Any], Any]
    ) -> None:
        """`stored` turns sparse columns into the kind of array that the system takes."""
        super().__init__(fit, position)
        self.term = term = fit.problem.curve_terms[position]
        aliasing, self._fits = (
            fit.solution.aliasing,
            [fit.solution.curves[p] for p in term.components],
        )
        self._reported, beside_noise = reported, position in fit.solution.shares
        # The noise's errors cancel the curve's Bayesian ones, and hide its bias.
        is_narrowed = is_judged_locally(term.components[0]) and not beside_noise
        self._has_bias = is_narrowed or (
            reported is not None
            and not (beside_noise and reported.problem.terms[position].spec.smoother.is_penalised)
        )
        self._directions = [
            leading_directions(each, fit.solution.choice, is_narrowed) for each in self._fits
        ]
        kept = aliasing.kept_trends(position)
        values = (each.values for each in self._directions)
        beyond = term.side_by_side(dict(zip(term.components, values, strict=True)))
        model = stored(hstack([term.trends[:, kept], beyond]))
        # The same centring that the fitted term has had.
        self._aliased = term.trends @ aliasing.aliased_part(position, model)
        self.means = None
        """Of the columns, if they are sparse and so have yet to be centred."""
        if is_sparse(model) and aliasing.is_centred_overall(position):
            self.means = term.prior @ (model - self._aliased) / term.prior.sum()
        self._gains = np.concatenate([np.ones(kept.sum()), *(d.gains for d in self._directions)])
        self._n_trends = int(kept.sum())
        self._n_levels = 0 if term.spec.has_multiplier else int(kept[: term.spec.n_curves].sum())
        self._alternatives = Alternatives.of(term, self._fits, self.values)
        penalty = (diags_array if is_sparse(model) else np.diag)(1 / np.minimum(self._gains, 1) - 1)
        self.columns = Columns(model - self._aliased, penalty, stored(self._alternatives.columns))

    def _loadings(self, system: Any, root: Any) -> tuple[list[Matrix], LevelNormals | None]:
        """For each level, those of its trend and then of its directions."""
        count, solvers = self._n_trends, {}
        # Loess passes a few directions with a gain above 1, which no penalty can express.
        own = root[system.model[self.block]] * np.maximum(self._gains, 1)[:, None]
        trends = hstack([self.columns.model[:, :count], -self._aliased[:, count:]])
        for fit in self._fits:
            solvers[fit.weighted.component] = fit.weighted.trend.solver.T
        on_trends = self.term.side_by_side(solvers).T @ trends @ own
        spans = zip(
            block_slices(each.shape[1] for each in solvers.values()),
            block_slices(len(each.gains) for each in self._directions),
            strict=True,
        )
        if not is_sparse(on_trends):
            beyond = dense(own)[count:]
            return [np.vstack([on_trends[a], beyond[b]]) for a, b in spans], None
        mean = None if self.means is None else system.mean(self.block, self.means, root)
        return level_loadings(on_trends, own.tocsr()[count:], spans, mean, system.n_level_normals)

    def _departure(self) -> Floats:
        """On the nodes, the error that the curve's own probability model knows nothing of."""
        term, solution, departure = self.term, self.solution, np.zeros(self.term.size)
        if self._reported:
            departure = (
                term.values_of(self._reported.predictor.smooths[self.position]) - self.values
            )
        if term.layout.warp and solution.choice and not solution.problem.noise_terms:
            scale = solution.scale * term.spec.design_effect
            for curve in (each.weighted for each in self._fits):
                cells = curve.component.cells
                y = curve.partial_residuals(self.values[cells], self.scores[cells])
                departure[cells] = np.hypot(departure[cells], doubt_about_warp(curve, y, scale))
        return departure

    def uncertainty(self, system: JointSystem, root: Matrix, scale: float) -> CurveUncertainty:
        (loadings, normals), curves = self._loadings(system, root), []
        departures = self._departure()
        for level, (fit, directions) in enumerate(zip(self._fits, self._directions, strict=True)):
            bias, departure = None, departures[fit.weighted.component.cells]
            if self._has_bias:
                own = normals.centred(level, loadings[level]) if normals else loadings[level]
                bias = smoothing_bias(fit, directions, own, departure)
            curves.append(reported_errors(self.term, fit, directions, bias))
        basis = self.term.function([own for own, _ in curves])
        biases = [bias for _, bias in curves if bias is not None]
        narrowing = [each.narrowing for each in self._directions]
        if not biases:
            return CurveUncertainty(basis, tuple(loadings), tuple(narrowing), None, normals)
        normal = system.root.shape[1] + self.position
        if normals is None:
            loadings = [np.vstack([each, np.eye(1, root.shape[1], normal)]) for each in loadings]
        else:
            loadings = [block_diagonal([each, np.eye(1)], as_sparse=False) for each in loadings]
            normals = replace(normals, used=tuple(np.append(own, normal) for own in normals.used))
        narrowing = [np.append(each, 1.0) for each in narrowing]
        bias_function = self.term.function(biases)
        return CurveUncertainty(basis, tuple(loadings), tuple(narrowing), bias_function, normals)

    def tests(self, model: ModelBased, covariance: Covariance) -> TermTests:
        system, alternatives, block = model.system, self._alternatives, self.block
        scores, own = self.scores @ alternatives.columns, system.model[block]
        outlying = outlier_scores(
            self.term, self._fits, self.values, self.scores, covariance.scale_of(block)
        )
        # Beside noise, partial residuals are magnified, and are no guide to outliers.
        outlying = outlying @ alternatives.columns * (self.position not in self.solution.shares)

        def test(level: int | None, removed: Indices) -> tuple[tuple[float, float], Matrix]:
            chosen = alternatives.chosen(level)
            adjusted = system.adjusted(block, chosen, removed)
            variance = covariance.of_scores(block, chosen, removed, adjusted)
            variance = variance._replace(
                df=min(variance.df, df_beside_noise(self.solution, self.position))
            )
            return alternatives.pvalues(
                chosen, scores[chosen], adjusted, variance, outlying[:, chosen]
            ), adjusted

        pvalues, adjusted = test(None, own[self._n_levels :])
        if isinstance(system, LevelJointSystem) and is_sparse(adjusted):
            # The products between levels are lacking, so the lines must be in the model itself.
            chosen = alternatives.chosen()
            beyond = system.adjusted(block, chosen, own[self._n_trends :])
            moved = scores[chosen] + dense(beyond[:1] - adjusted[:1])[0]
            variance = covariance.of_scores(block, chosen, own[self._n_trends :], beyond)
            bends = alternatives.pvalues(chosen, moved, adjusted, variance, outlying[:, chosen])
            pvalues = pvalues[0], bends[1]
            shared = system.by_border(block, chosen, own[self._n_levels :])
            shares = level_concurvity(alternatives, adjusted, system.marginals[block], shared)
        else:
            shares = alternatives.concurvity(adjusted, system.marginals[block])
        if len(self._fits) == 1:
            return TermTests(*pvalues, *shares)
        owners = self._owners()
        levels = [test(level, own[owners == level])[0] for level in range(len(self._fits))]
        effects, curvatures = zip(*levels, strict=True)
        return TermTests(*pvalues, *shares, effects, curvatures)

    def _owners(self) -> Indices:
        """For each column, the level whose test takes it out of the model, or −1.

        If another term holds the levels' common line, no one level's line is determined.
        """
        levels = np.arange(len(self._fits))
        lines = np.repeat(levels, [fit.weighted.trend.columns.shape[1] - 1 for fit in self._fits])
        trends = np.full(self._n_trends, -1)
        if len(lines) == self._n_trends - self._n_levels:
            trends[self._n_levels :] = lines
        return np.append(trends, np.repeat(levels, [len(each.gains) for each in self._directions]))


class _RandomAnalysis(_TermAnalysis):
    """A column for each level, unless there are so many that they are absorbed."""

    def __init__(self, fit: Fit, position: int) -> None:
        super().__init__(fit, position)
        self.term, factor = (
            fit.problem.random_terms[position],
            fit.solution.coupling.absorbed.random,
        )
        assert factor is not None
        self._span, self._choice = factor.block.spans[position], (fit.pilot or fit).solution.choice
        self._weights = fit.solution.coupling.model.system.weights(position)
        if self.term.is_large:
            self.columns = unpenalised(np.empty((self.term.size, 0)))
        else:
            precision = factor.precision.tocsr()[self._span, self._span].toarray()
            self.columns = Columns(np.eye(self.term.size), precision, np.eye(self.term.size))

    def uncertainty(self, system: JointSystem, root: Matrix, scale: float) -> RandomUncertainty:
        factor = system.random if self.term.is_large else None

        def own_covariance(rows: Indices, columns: Indices) -> Floats:
            if factor is None:
                return np.zeros(len(rows))
            return scale * factor.own_covariance(self.position, rows, columns)

        if factor is None:
            loadings = dense(root[system.model[self.block]])
        else:
            loadings = system.absorbed_loadings(self.position, root)
        errors = CoefficientErrors(loadings, own_covariance, scale)
        return self.term.uncertainty(errors, self.solution.variances[self.position])

    def tests(self, model: ModelBased, covariance: Covariance) -> TermTests:
        """Of zero variance, which is a question about the model, and so takes the model's word."""
        if isinstance(self.term, NoiseTerm):
            return noise_test(self._choice, self.position)
        if self.term.is_large:
            return large_variance_test(self._choice, self.position, self.term.tested)
        system, levels = model.system, np.arange(self.term.size)
        adjusted = system.adjusted(self.block, levels, system.model[self.block])
        alternative = self.term.alternative(self._weights)
        return variance_tests(
            self.scores,
            self.values,
            self._weights,
            alternative,
            adjusted,
            model.scale,
            model.df_scale,
        )


class _AbsentAnalysis(_TermAnalysis):
    """A smooth that was left at zero because another has the same predictor."""

    def __init__(self, fit: Fit, position: int) -> None:
        super().__init__(fit, position)
        self.term = fit.problem.terms[position]
        self.columns = unpenalised(np.empty((self.term.size, 0)))

    def uncertainty(self, system: JointSystem, root: Matrix, scale: float) -> CurveUncertainty:
        zero = Trend(np.zeros(1), np.zeros(1), np.zeros((1, 1)))
        return CurveUncertainty(
            self.term.function([zero]), (np.zeros((1, root.shape[1])),), (np.ones(1),)
        )

    def tests(self, model: ModelBased, covariance: Covariance) -> TermTests:
        return TermTests(math.nan, math.nan, 1.0, 1.0)
