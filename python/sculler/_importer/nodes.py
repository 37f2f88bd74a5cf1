"""The nodes of a graph, as docs/internals/formats.md describes them."""

from dataclasses import dataclass, field
from typing import Any

# The two batches that are recorded. They are primes, so a multiple of one is taken to come from the batch.
BATCHES = (1009, 1013)

# timm is given these rates. They are so small that any rate made from one still shows which it follows.
MARKED_RATES = {"drop": 2.0**-44, "drop_path": 2.0**-24}


class Refusal(Exception):
    """What the module does that cannot be imported."""


@dataclass(eq=False)
class Node:
    op: str
    inputs: list["Node"]
    attributes: dict[str, Any] = field(default_factory=dict)
    module: str = ""
    shape: tuple[int, ...] = ()  # Only where it is a tensor's.
    has_gradient: bool = False  # Whether a trained weight reaches it.


def rate_attributes(rate: float) -> dict[str, Any]:
    for option, mark in MARKED_RATES.items():
        if rate < 16 * mark:
            return {"name": option, "rate": float(f"{rate / mark:.7g}")}
    return {"rate": rate}


def place_of(module: str) -> str:
    return f"in {module}" if module else "in the module's own forward"
