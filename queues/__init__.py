"""The state of clusters: collecting it, storing it and showing it."""

import os

# NumPy would start a thread for each core of a login node, for linear algebra that we never do.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
