"""This package reads GPU and job exporters through the HTTP API of Prometheus."""
