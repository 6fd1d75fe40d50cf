import pytest


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Write text or bytes under a name, and return the path."""
    folder = tmp_path_factory.mktemp("files")

    def write(name, content):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
