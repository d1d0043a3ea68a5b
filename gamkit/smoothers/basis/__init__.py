"""Smoothers in a B-spline basis: regression, penalised, shaped and tensor splines."""
