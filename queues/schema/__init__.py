"""This package defines the JSON of clusters and jobs, for the API and for `--json` of commands.

Each TypedDict is also a schema of the OpenAPI document, under its own name. A field is read from
the attribute of that name, unless the function below the class gives its value. Fields may be
added; none is removed or changes its meaning.

TypedDict comes from typing_extensions, since pydantic accepts that of `typing` only from
Python 3.12.
"""
