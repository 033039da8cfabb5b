"""Triton kernels, installed as `jaxinterp._gpu`. docs/gpu.md explains their design.

A kernel takes a static `plan` (see `jaxinterp._backends.triton.plan`), the tuple of the form's
`operands`, any scratch buffers, and its outputs. It works on tiles of shape [channels, lanes],
where a lane is a point, a node or a piece of a segment.
"""
