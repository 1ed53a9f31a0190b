"""This module evaluates expressions of node features, as given to --constraint."""

import re
from collections.abc import Callable, Collection

_TOKEN = re.compile(r"[&,|()]|[^&,|()\s]+")


def matcher(text: str) -> Callable[[Collection[str]], bool] | None:
    """Returns a test of one node's features, or None if counts or brackets span several nodes.

    Slurm reads & and | from left to right, with neither going before the other.
    """
    tokens = _TOKEN.findall(text)
    simple = r"(?:[^&,|()\s]+(?:[&,|][^&,|()\s]+)*)"
    term = rf"(?:[^&,|()\s]+|\({simple}\))"
    if len(text) > 1000 or re.search(r"[][*]", text):
        return None
    if text and not re.fullmatch(rf"{term}(?:[&,|]{term})*", "".join(tokens)):
        return None

    def matches(features: Collection[str]) -> bool:
        stack, value, operator = [], True, "&"
        for token in tokens:
            if token in "&,|":
                operator = token
            elif token == "(":
                stack.append((value, operator))
                value, operator = True, "&"
            else:
                has = value if token == ")" else token in features
                value, operator = stack.pop() if token == ")" else (value, operator)
                value = (value or has) if operator == "|" else (value and has)
        return value

    return matches
