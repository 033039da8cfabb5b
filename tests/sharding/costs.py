"""What a compiled program costs each device."""

import math
import re
from typing import NamedTuple

_COLLECTIVE = r"= (.*?) (all-\w+?|all-to-all|reduce-scatter|collective-\w+?)(?:-start)?\("


class Cost(NamedTuple):
    memory: int  # bytes of temporaries and results
    traffic: int  # bytes that collectives yield
    collectives: list[str]


def cost(compiled):
    found = re.findall(_COLLECTIVE, compiled.as_text())
    arrays = re.findall(r"\b[a-z]+(\d*)\[([\d,]*)\]", " ".join(shapes for shapes, _ in found))
    traffic = sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
        for bits, shape in arrays
    )
    memory = compiled.memory_analysis()
    stored = memory.temp_size_in_bytes + memory.output_size_in_bytes
    return Cost(stored, traffic, [name for _, name in found])
