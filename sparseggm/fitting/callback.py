"""A Python function with its own gradient, as one that JAX can differentiate and compile."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from sparseggm.errors import import_extra
from sparseggm.fitting.parameters import Named
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from jax import Array
    from jax.typing import ArrayLike

Arrays: TypeAlias = "dict[str, Array]"
# Given values and whether it is wanted, a number and its gradient. Absent derivatives are zero.
Function = Callable[[Mapping[str, Values], bool], tuple[float, Named]]


def differentiable(
    function: Function, check_names: Callable[[Mapping[str, object]], None]
) -> Callable[..., Array]:
    jax, jnp = import_extra("jax"), import_extra("jax.numpy")

    def call(values: Arrays, with_gradient: bool) -> tuple[Array, Arrays]:
        kind = jnp.result_type(float)

        def on_host(given: Arrays) -> tuple[Values, dict[str, Values]]:
            numbers = {name: np.asarray(value, np.float64) for name, value in given.items()}
            value, gradient = function(numbers, with_gradient)
            slopes = {
                name: np.full(x.shape, gradient.get(name, 0), kind) for name, x in given.items()
            }
            return np.asarray(value, kind), slopes

        shapes = {name: jax.ShapeDtypeStruct(value.shape, kind) for name, value in values.items()}
        results = jax.ShapeDtypeStruct((), kind), shapes
        return jax.pure_callback(on_host, results, values, vmap_method="sequential")

    @jax.custom_jvp
    def value_at(values: Arrays) -> Array:
        return call(values, False)[0]

    @value_at.defjvp
    def _(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[Array, Array]:
        value, gradient = call(primals[0], True)
        changes = (jnp.sum(gradient[name] * tangent) for name, tangent in tangents[0].items())
        return value, sum(changes, jnp.zeros_like(value))

    def log_evidence(**values: ArrayLike) -> Array:
        check_names(values)
        return value_at({name: jnp.asarray(value, float) for name, value in values.items()})

    return log_evidence
