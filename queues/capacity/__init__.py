"""The class of every GPU, CPU and byte of memory, and their totals."""
