"""Smoothers in a B-spline basis: regression, penalised, cyclic, shaped and tensor splines."""
