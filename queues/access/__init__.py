"""This package decides who a person is on a cluster, and what they may see, use and do there."""
