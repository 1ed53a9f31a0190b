"""This package finds why a job failed, from its log or its exit status. It uses no Django."""
