"""The one launchable function: it gives kernels a tuple of pointers, which jax-triton cannot."""

import triton
import triton.language as tl


# Enough for `plan.MAX_INPUTS`, scratch and outputs.
# fmt: off
@triton.jit(repr=lambda launch: f"jaxinterp_{launch.constants['body'].__name__}")
def entry(  # type: ignore[no-untyped-def]
    p0, p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11, p12, p13, p14, p15, p16, p17,
    p18, p19, p20, p21, p22, p23, p24, p25, p26, p27, p28, p29, p30, p31, p32, p33, p34, p35,
    p36, p37, p38, p39, p40, p41,
    body: tl.constexpr, plan: tl.constexpr,
    scratch: tl.constexpr, end: tl.constexpr,
) -> None:
    pointers = (
        p0, p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11, p12, p13, p14, p15, p16, p17,
        p18, p19, p20, p21, p22, p23, p24, p25, p26, p27, p28, p29, p30, p31, p32, p33, p34, p35,
        p36, p37, p38, p39, p40, p41,
    )
    body(plan, pointers[:scratch], *pointers[scratch:end])
# fmt: on


# A launch passes None for those that it does not use.
POINTERS = entry.arg_names[: entry.arg_names.index("body")]
