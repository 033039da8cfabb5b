"""Which calls the CPU kernels take whole. Their own constants: `kernels/cpu/drivers/tuning.h`."""

import math

from jaxinterp._core.form import Form

# A lookup of fewer channels is hardly larger than its coordinates. Storing it costs less than
# looking it up again for the gradients of each other factor. The product itself is left unfused
# too, so that XLA shares its lookups with those gradients.
MIN_PRODUCT_CHANNELS = 5


def pays_to_fuse(form: Form) -> bool:
    channels = math.prod(size for x, size in form.sizes.items() if x not in form.point_labels)
    streamed = form.summed_points or form.weights or any(x.ramp for x in form.factors)
    return bool(streamed) or channels >= MIN_PRODUCT_CHANNELS
