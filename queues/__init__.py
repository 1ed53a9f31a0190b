"""This app collects, stores and shows the state of clusters."""

import os

# NumPy would start a thread for each core of a login node, for linear algebra that we never do.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
