"""A Python function with its own gradient, as one that JAX can differentiate and compile."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from sparseggm.fitting.parameters import Named
from sparseggm.linalg.arrays import Values

Arrays = dict[str, jax.Array]
# Given values and whether it is wanted, a number and its gradient. Absent derivatives are zero.
Function = Callable[[Mapping[str, Values], bool], tuple[float, Named]]


def differentiable(
    function: Function, check_names: Callable[[Mapping[str, object]], None]
) -> Callable[..., jax.Array]:
    def call(values: Arrays, with_gradient: bool) -> tuple[jax.Array, Arrays]:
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
    def value_at(values: Arrays) -> jax.Array:
        return call(values, False)[0]

    @value_at.defjvp
    def _(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[jax.Array, jax.Array]:
        value, gradient = call(primals[0], True)
        changes = (jnp.sum(gradient[name] * tangent) for name, tangent in tangents[0].items())
        return value, sum(changes, jnp.zeros_like(value))

    def log_evidence(**values: ArrayLike) -> jax.Array:
        check_names(values)
        return value_at({name: jnp.asarray(value, float) for name, value in values.items()})

    return log_evidence
