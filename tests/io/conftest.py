import inspect

import pytest
import scipy.io


@pytest.fixture(scope="session")
def mmread():
    """SciPy's reader. Its newer releases must be told which kind of matrix to return."""
    asks = "spmatrix" in inspect.signature(scipy.io.mmread).parameters
    return lambda path: scipy.io.mmread(path, **({"spmatrix": False} if asks else {}))


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Write text or bytes under a name, and return the path."""
    folder = tmp_path_factory.mktemp("files")

    def write(name, content):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
