"""The state of clusters: collecting it, storing it and showing it."""
