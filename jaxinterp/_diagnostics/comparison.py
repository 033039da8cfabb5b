"""How far two results are apart."""

from typing import Any

import jax
import numpy as np

# It allows for float32 sums of a thousand terms in another order.
TOLERANCE = 1e-4


def relative_error(actual: Any, expected: Any) -> float:
    """The largest in any array of two pytrees, over that array's largest value. NaN stays NaN."""
    pairs = zip(*(jax.tree.leaves(jax.device_get(x)) for x in (actual, expected)), strict=True)
    return float(np.max([np.abs(a - e).max() / np.abs(e).max() for a, e in pairs]))
