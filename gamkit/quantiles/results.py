"""What a user holds after fitting one quantile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.families.quantile import Quantile
from gamkit.inference.methods import Terms
from gamkit.results import GAMResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class QuantileResults(GAMResults):
    """A fitted quantile, as `gam(..., family="quantile", quantile=0.9)` returns it.

    Wherever another model has its mean, this one has the quantile. `deviance` is twice the check
    loss. There is no likelihood, and so no AIC.

    References
    ----------
    Fasiolo, Wood, Zaffran, Nedellec and Goude (2020). Fast calibrated additive quantile regression.
    Journal of the American Statistical Association.

    Koenker and Machado (1999). Goodness of fit and related inference processes for quantile
    regression. Journal of the American Statistical Association 94, 1296-1310.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age)", datasets.load_nhefs(), "quantile", quantile=0.9)
    >>> fit.predict({"age": [30, 50]}).round(1).tolist()
    [30.6, 31.0]
    """

    @property
    def quantile(self) -> float:
        family = self._model.family
        assert isinstance(family, Quantile)
        return family.quantile

    @property
    def predictors(self) -> dict[Any, Any]:
        return {self.quantile: self}

    def predict_quantiles(
        self,
        data: Any = None,
        q: Any = None,
        extrapolate: str = "linear",
        weights: Any = None,
        exclude: Terms = None,
    ) -> Any:
        """`predict`, as a column named by the quantile. No other `q` is known to the model."""
        columns = fitted_quantiles(q, [self.quantile])
        return self.predict(data, "mean", extrapolate, exclude).to_frame(self.quantile)[columns]

    def summary(self, alpha: float = 0.05) -> Any:
        """A statsmodels `Summary`. The loss explained is Koenker and Machado's R¹."""
        from gamkit.report.summary import summarise

        total = self._derived.goodness.fingerprint[0]
        explained = f"{1 - self.deviance / self.null_deviance:z.1%}" if self.null_deviance else "-"
        lines = {"Mean check loss": f"{self.deviance / 2 / total:.4g}", "Loss explained": explained}
        return summarise(self, self._model, alpha, lines)

    def plot_diagnostics(
        self, *, ax: Any = None, figsize: tuple[float, float] | None = None, seed: int = 0
    ) -> Figure:
        """Draw the share of rows below the quantile, and return the figure.

        It should be the same everywhere. The panels show it along the fitted values and along each
        curve's predictor, with 95% limits. Nothing here depends on `seed`.
        """
        return draw_shares([self], ax, figsize)

    def _positions(self) -> list[tuple[str, Floats, bool]]:
        """What the rows are binned by: each name, its values, and whether they are dates."""
        terms = zip(self._model.spec.smooth_terms, self._design(None).rows.smooths, strict=True)
        found = {
            predictor.name: (predictor.name, x, predictor.is_date)
            for term, columns in terms
            for predictor, x in zip(term.predictors, columns.x, strict=False)
            if predictor.levels is None
        }
        return [("Fitted quantile", self._eta, False), *found.values()]


def fitted_quantiles(q: Any, fitted: Sequence[float]) -> list[float]:
    wanted = list(fitted) if q is None else list(q) if pd.api.types.is_list_like(q) else [q]
    if absent := [each for each in wanted if each not in fitted]:
        raise GamError(
            f"The model has the quantiles {list(fitted)}, and not {absent[0]!r}. Fit it again with "
            "that in quantile=[...]."
        )
    return wanted


def draw_shares(fits: Sequence[QuantileResults], ax: Any, figsize: Any) -> Figure:
    from gamkit.formula.columns import dates_from_days
    from gamkit.report import drawing
    from gamkit.report.diagnostics import calibration_table

    axes = drawing.panel_axes(len(fits[0]._positions()), ax, figsize)
    for fit, colour in zip(fits, drawing.colours(len(fits)), strict=True):
        rows = fit._design(None).rows
        below = 1.0 * (rows.y[:, 0] <= fit._eta)
        for own, (name, x, is_date) in zip(axes, fit._positions(), strict=True):
            table = calibration_table(below, x, rows.prior_weights)
            at = np.asarray(table["fitted"])
            at = dates_from_days(at) if is_date else at
            own.plot(at, table["observed"], "o", markersize=4, color=colour)
            own.vlines(at, table["lower"], table["upper"], color=colour)
            drawing.guide(own, fit.quantile)
            drawing.format_axis(own.xaxis, at)
            drawing.label(own, name, "Share of rows below")
    return drawing.figure_of(axes[0])
