"""Smoothers with a node at each distinct value: bins, running windows and kernel averages."""
