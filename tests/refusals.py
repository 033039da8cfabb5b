"""Skips tests of what only the reference backend computes."""

import functools
import inspect

import pytest


def skip_if_kernels_refuse(test):
    """Decorates a test that takes `backend`, to skip where that backend refuses the call."""

    @functools.wraps(test)
    def skipping(*args, backend, request, **kwargs):
        try:
            test(*args, backend=backend, **kwargs)
        except NotImplementedError as error:
            if backend == "reference" or not str(error).startswith(f"the {backend} backend "):
                raise
            request.applymarker(pytest.mark.no_kernel)
            pytest.skip(str(error))

    signature = inspect.signature(test)
    request = inspect.Parameter("request", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    skipping.__signature__ = signature.replace(parameters=[*signature.parameters.values(), request])
    return skipping
