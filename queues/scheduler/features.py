"""This module evaluates expressions of node features, as given to --constraint and --prefer."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

_NAME = r"[^][&,|()*\s]+"
_TOKEN = re.compile(rf"[&,|()]|{_NAME}")
_TERM = rf"(?:{_NAME}|\({_NAME}(?:[&,|]{_NAME})*\))"
_COUNTED = rf"({_TERM})\*0*([1-9][0-9]{{0,8}})"
_BRACKETS = rf"\[(?:{_TERM}(?:\|{_TERM})*|{_COUNTED}(?:[&,]{_COUNTED})*)\]"
_EXPRESSION = re.compile(rf"(?:{_TERM}[&,|])*(?:{_TERM}|{_BRACKETS})(?:[&,|]{_TERM})*")
_MAX_LENGTH = 1000


class Constraint(NamedTuple):
    """Each text in a constraint is an expression that can be judged node by node."""

    choices: tuple[str, ...]  # all the job's nodes must match the same one; a blank matches any
    counts: tuple[tuple[str, int], ...] = ()  # so many of its nodes must match each of these


def parse(text: str) -> Constraint | None:
    """Returns None if Slurm refuses the syntax."""
    text = "".join(text.split())
    text = f"[{text}]" if re.fullmatch(rf"{_NAME}\*[0-9]+", text) else text
    if len(text) > _MAX_LENGTH or (text and not _EXPRESSION.fullmatch(text)):
        return None
    before, inside, after = re.split(r"[][]", text) if "[" in text else (text, "", "")
    if counts := tuple((term, int(count)) for term, count in re.findall(_COUNTED, inside)):
        # Slurm then ignores what is outside the brackets.
        return Constraint(("|".join(term for term, _ in counts) if counts[1:] else "",), counts)
    if not inside:
        return Constraint((text,))
    # The brackets apply last, and at the start they leave every node in until the first &.
    outside = before[:-1] + after if before else re.sub(rf"^(?:\|{_TERM})*[&,]?", "", after)
    return Constraint(tuple(f"{outside}&{one}".lstrip("&") for one in re.findall(_TERM, inside)))


def names(text: str) -> list[str]:
    return re.findall(_NAME, re.sub(r"\*[0-9]+", "", text))


def matcher(text: str) -> Callable[[Collection[str]], bool] | None:
    """Returns a test of whether a node could be one of the job's, or None for a bad expression."""
    if not (constraint := parse(text)):
        return None
    choices = [_TOKEN.findall(choice) for choice in constraint.choices]
    return lambda features: any(_matches(tokens, features) for tokens in choices)


def _matches(tokens: list[str], features: Collection[str]) -> bool:
    """Slurm reads & and | from left to right, with neither going before the other."""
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
