"""A node check is a sweep that looks for slow nodes by running on each node or pair of nodes."""
