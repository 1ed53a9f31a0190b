from typing import Any

from launcher.core import figures, patterns, value_lists, values, yaml_configs
from launcher.core.spec import NUMERIC, SWEPT, Parameter
from queues import text_files

MAX_CHARACTERS = 256 << 10
VARIABLE = "$"  # before the name of an environment variable, among a point's values
# No parameter may be named like a field of the form, or a value that every run records.
RESERVED = frozenset(
    {"cluster", "partition", "account", "qos", "also", "gpu_model", "title", "repeats"}
    | {
        "concurrency",
        "retries",
        "token",
        "action",
        "again",
        "point",
        "sweep",
        "hardware",
        "log_file",
    }
)


def as_typed(parameter: Parameter) -> str:
    default = parameter.default
    return default if isinstance(default, str) else values.write(None, default)


def read(parameter: Parameter, text: str) -> Any:
    """Reads one field. A type that can be swept gives a list, which is empty if it is automatic."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"It is larger than {MAX_CHARACTERS >> 10} KiB.")
    text = text_files.plain_lines(text)
    if parameter.type in SWEPT:
        found = value_lists.read(parameter, text)
        if not found and not parameter.auto and not parameter.optional:
            found = value_lists.read(parameter, as_typed(parameter))
        if found or parameter.auto or parameter.optional:
            return found or ([] if parameter.auto else [None])
    elif parameter.type == "variables":
        return value_lists.read_variables(text)
    elif parameter.type == "figures":
        return figures.read_declarations(text)
    elif text.strip():
        return yaml_configs.load(text) if parameter.type == "yaml" else text.rstrip("\n") + "\n"
    elif parameter.optional or parameter.type == "folder":
        return None
    raise ValueError("Fill this in.")


def check_declaration(parameter: Parameter) -> None:
    for end in (parameter.min, parameter.max):
        if end is not None and parameter.type in NUMERIC:
            values.read(parameter, end)
    if fault := patterns.fault(parameter.pattern):
        raise ValueError(f"it {fault}")
    if parameter.default is not None:
        read(parameter, as_typed(parameter))
