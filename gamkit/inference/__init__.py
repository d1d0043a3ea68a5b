"""Covariances, tests and intervals, computed on first use and never n × n."""
