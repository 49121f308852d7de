"""Probabilistic sequence models as RTL and as transistors, cross-checked against float."""
