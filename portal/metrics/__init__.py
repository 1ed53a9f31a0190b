"""Figures for Prometheus. They are the same for whoever asks."""
