"""Plots and video."""
