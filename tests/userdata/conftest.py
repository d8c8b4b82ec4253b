import pytest

from permlab import read_data


@pytest.fixture
def read(tmp_path):
    """Write a text or bytes to a file, and read that."""

    def read(content, name="data.csv", **choices):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, **choices)

    return read
