"""Local polynomials: loess and kernel regression, in one to three predictors."""
