"""This package exports metrics for Prometheus. They are the same for whoever asks."""
