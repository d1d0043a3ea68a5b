"""Fitting one smoother to one scatterplot, outside any model."""
