"""The package's exceptions."""

from collections.abc import Hashable, Mapping
from importlib import import_module
from types import ModuleType

from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike


class NotPositiveDefiniteError(LinAlgError):
    """A matrix is indefinite or numerically singular, or a model is improper.

    Parameters
    ----------
    message : str
        What is wrong.
    node : label, optional
        Where that shows, if at one node. It is kept as the attribute `node`.

    Examples
    --------
    >>> import sparseggm as sg
    >>> try:
    ...     sg.iid(["a", "b"], precision=[1, 0]).variance()
    ... except sg.NotPositiveDefiniteError as error:
    ...     print(error.node)
    b
    """

    def __init__(self, message: str, node: Hashable = None) -> None:
        super().__init__(message)
        self.node = node


class UnknownNodeError(KeyError):
    """A label names no node of the model.

    Parameters
    ----------
    message : str
        What is wrong.
    node : label, optional
        That label. It is kept as the attribute `node`.

    Examples
    --------
    >>> import sparseggm as sg
    >>> try:
    ...     sg.iid(["a", "b"]).mean("c")
    ... except sg.UnknownNodeError as error:
    ...     print(error.node)
    c
    """

    def __init__(self, message: str, node: Hashable = None) -> None:
        super().__init__(message)
        self.node = node

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes


class ConvergenceError(RuntimeError):
    """A search for a maximum has not found it, or an iterative solve has stalled.

    Parameters
    ----------
    message : str
        What went wrong.
    parameters : dict, optional
        The best values that a fit reached, which can be the `guess` of another. They are kept as
        the attribute `parameters`.
    log_evidence : float, optional
        The log evidence at those values, kept as the attribute `log_evidence`.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.ConvergenceError("The fit did not converge.", {"range": 2.0}).parameters
    {'range': 2.0}
    """

    def __init__(
        self,
        message: str,
        parameters: Mapping[str, ArrayLike] | None = None,
        log_evidence: float | None = None,
    ) -> None:
        super().__init__(message)
        self.parameters, self.log_evidence = dict(parameters or {}), log_evidence


class NoFactorError(NotImplementedError):
    """A query needs the factor that the iterative backend does without."""


def import_extra(module: str, package: str | None = None) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Run: pip install {package or module.partition('.')[0]}"
        ) from error
