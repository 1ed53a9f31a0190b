"""This module forecasts a heterogeneous job from what each component would get alone."""

from collections.abc import Sequence
from dataclasses import replace

from queues.forecast.answer import Answer, Obstacle, ObstacleType


def answer(parts: Sequence[Answer | None]) -> Answer:
    """A part that cannot start stops them all. None stands for a part with no known partition."""
    blockers = tuple(
        replace(one, text=f"Part {number}: {one.text}")
        for number, part in enumerate(parts, 1)
        for one in (part.blockers if part else ())
    )
    if blockers:
        return Answer(blockers)
    headlines = (part.headline if part else "no partition of yours" for part in parts)
    alone = "; ".join(f"part {n}: {t[0].lower()}{t[1:]}" for n, t in enumerate(headlines, 1))
    text = "Slurm starts the parts of a heterogeneous job together, which Nodeglass cannot judge."
    return Answer((Obstacle(ObstacleType.OTHER, f"{text} Alone, {alone}."),))
