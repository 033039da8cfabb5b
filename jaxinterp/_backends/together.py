"""The forms of one derivative, evaluated in as few passes as the backend offers."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxinterp._backends import dispatch
from jaxinterp._backends.protocol import Backend
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.options import Options


def evaluate_sum(
    backend: Backend, forms: Sequence[Form], dtype: np.dtype, options: Options
) -> Array:
    """The sum of forms whose unknowns have the same labels, rounded once to `dtype`."""
    both = _added(forms[0], forms[1], dtype) if len(forms) == 2 else None
    if both and _takes(backend, both, options) and backend.adds_lookups(both):
        return backend.evaluate(both, options)
    results = (dispatch.evaluate(backend, form, options) for form in forms)
    return functools.reduce(operator.add, results).astype(dtype)


def evaluate_each(backend: Backend, forms: Sequence[Form], options: Options) -> list[Array]:
    """The unknown of each form."""
    results: dict[int, Array] = {}
    for (i, a), (j, b) in itertools.permutations(enumerate(forms), 2):
        if i in results or j in results or not _are_gradients_of_one_lookup(a, b):
            continue
        if _takes(backend, a, options) and _takes(backend, b, options) and backend.pairs(a, b):
            results[i], results[j] = backend.evaluate_pair(a, b, options)
    return [
        results[i] if i in results else dispatch.evaluate(backend, form, options)
        for i, form in enumerate(forms)
    ]


def _takes(backend: Backend, form: Form, options: Options) -> bool:
    """Whether the backend gets the form as it is."""
    chosen, rewrite = dispatch.route(backend, form, options)
    return chosen is backend and rewrite is None


def _added(plain: Form, directed: Form, dtype: np.dtype) -> Form | None:
    """Two gathers as one that `adds` their factors, if they are such."""
    a, b = plain.primary, directed.primary
    fits = (
        all(x.kind == "gather" and not (x.cofactors or x.cval) for x in (plain, directed))
        and plain.dtype.kind == "f"
        and a.direction is None
        and b.direction is not None
        and _same_lookup(a, b)
        and a.grid.array.dtype == b.grid.array.dtype
        and _same(plain.weights, directed.weights)
    )
    narrow = None if dtype == plain.dtype else dtype
    both = dataclasses.replace(plain, factors=(a, b), narrow_dtype=narrow, adds=True)
    return both if fits else None


def _are_gradients_of_one_lookup(scatter: Form, contract: Form) -> bool:
    if (scatter.kind, contract.kind) != ("scatter", "contract"):
        return False
    yields_weights = not contract.weights and not all(map(any, contract.primary.stencil.terms))
    return (
        scatter.primary.direction is None
        and _same_lookup(scatter.primary, contract.primary)
        and _same((scatter.values, scatter.cofactors), (contract.values, contract.cofactors))
        and (yields_weights or _same(scatter.weights, contract.weights))
    )


def _same_lookup(a: Factor, b: Factor) -> bool:
    """Whether two factors read the same taps, of grids with the same labels."""

    def points(x: Factor) -> Any:
        return x.coords, x.nodes, x.ramp and x.ramp.operands

    def taps(x: Factor) -> Any:
        extents = [dataclasses.replace(extent, mesh_axes=()) for extent in x.stencil.extents]
        return x.grid.axes, x.stencil.basis, extents

    return taps(a) == taps(b) and _same(points(a), points(b))


def _same(a: Any, b: Any) -> bool:
    """Whether two trees of operands hold the very same arrays, with the same labels."""

    def identities(tree: Any) -> Any:
        return jax.tree.map(lambda x: (x.axes, id(x.known)), tree)

    return identities(a) == identities(b)
