"""Damage for files, shared by the parsers' property tests."""

from hypothesis import strategies as st

JUNK = st.sampled_from(
    [b"", b" ", b"\n", b"\r", b"\0", b"\xff", b"-", b",", b".", b'"', b"%", b"0", b"7", b"e", b"("]
) | st.sampled_from([b"nan", b"1e999", b"99999999999", b"9" * 30, b"[", b"{}", b"null", b";"])


@st.composite
def mutated(draw, data):
    """Overwrite, insert, delete or repeat a few short runs of bytes, and perhaps truncate."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        stop = start + draw(st.integers(0, 4))
        patch = draw(JUNK | st.binary(max_size=2) | st.just(2 * data[start : stop + 8]))
        data = data[:start] + patch + data[stop:]
    return data[: draw(st.none() | st.integers(0, len(data)))]
