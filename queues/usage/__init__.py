"""This package credits readings to jobs, keeps them over time, and sums them up."""
