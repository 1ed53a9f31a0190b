"""This package submits the runs of a planned sweep, follows their jobs and reads their logs."""
