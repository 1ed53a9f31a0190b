"""A suite lists benchmarks with targets, and gives each node a pass or a fail in each."""
