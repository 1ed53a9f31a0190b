"""This package turns a template and its form's values into job scripts, without Django."""
