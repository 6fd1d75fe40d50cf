"""The package's exceptions."""

from collections.abc import Hashable
from importlib import import_module
from types import ModuleType

from numpy.linalg import LinAlgError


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


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In your clone of sparseggm, run: pip install ".[{extra}]"'
        ) from error
