"""Nodes, and the compiled loops that move values between rows and nodes."""
