"""This module pairs nodes in rounds of disjoint pairs, as in a round-robin tournament."""

from collections.abc import Iterator, Sequence


def rounds(nodes: Sequence[str]) -> Iterator[list[tuple[str, str]]]:
    """Yields rounds that together hold every pair once. With an odd count, one node sits out."""
    seats: list[int | None] = [*range(len(nodes)), *[None] * (len(nodes) % 2)]
    for _ in range(len(seats) - 1):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        yield [
            (nodes[min(a, b)], nodes[max(a, b)])
            for a, b in facing
            if a is not None and b is not None
        ]
        seats.insert(1, seats.pop())


def count(nodes: int, most_rounds: int | None) -> int:
    every = nodes * (nodes - 1) // 2
    return min(every, most_rounds * (nodes // 2)) if most_rounds else every
