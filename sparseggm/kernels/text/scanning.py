"""Read lines of indices and numbers. The text ends with a line break, which stops every loop."""

import numpy as np
from numpy import uint64

from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.pointers import Pointer
from sparseggm.kernels.support.pointers import at as pointer
from sparseggm.kernels.text.decimals import UNDECIDED, nearest_double

TAB, LINE_FEED, RETURN, SPACE, PLUS, MINUS, POINT, ZERO, NINE = b"\t\n\r +-.09"
LETTER_D, LETTER_E, CAPITAL_N, CAPITAL_A = b"deNA"
ID, NUMBER, WORD = b"#%$"
# These mean something to the readers of cells: quotes, comments, tuples and attributes.
IN_WORDS = np.array([byte >= SPACE and byte not in b'"#%({' for byte in range(256)])
LOWER_CASE = 32
SIGN_BIT = -(2**63)
FULL = 10**18  # one more digit might overflow 64 bits
TOO_LARGE = 10**17  # for an index, an id or an exponent
NAN_BITS = 0x7FF8 << 48
ODD = -1


@inlined
def skip_blanks(text: Pointer, at: int) -> int:
    while text[at] == SPACE or text[at] == TAB:
        at += 1
    return at


@inlined
def skip_sign(text: Pointer, at: int) -> int:
    return at + (text[at] == MINUS or text[at] == PLUS)


@inlined
def scan_natural(text: Pointer, at: int) -> tuple[int, int]:
    """Return a run of digits, capped at TOO_LARGE, and its end."""
    value = 0
    while ZERO <= text[at] <= NINE:
        value = min(10 * value + (text[at] - ZERO), TOO_LARGE)
        at += 1
    return value, at


@inlined
def scan_real(text: Pointer, start: int, point: int) -> tuple[int, int]:
    """Return the bits of a number and its end, which is ODD if it cannot be read here."""
    at = first = skip_sign(text, start)
    digits, power, seen_point, cut_short = uint64(0), 0, False, False
    while True:
        if ZERO <= text[at] <= NINE:
            if digits < uint64(FULL):
                digits = uint64(10) * digits + uint64(text[at] - ZERO)
                power -= seen_point
            else:
                cut_short = True
                power += not seen_point
        elif text[at] == point and not seen_point:
            seen_point = True
        else:
            break
        at += 1
    if at == first + seen_point:
        return 0, ODD
    if LETTER_D <= text[at] | LOWER_CASE <= LETTER_E:  # Fortran writes 1.5D+03
        first = skip_sign(text, at + 1)
        exponent, end = scan_natural(text, first)
        if end == first:
            return 0, ODD
        power += -exponent if text[at + 1] == MINUS else exponent
        at = end
    bits = nearest_double(digits, power, cut_short)
    if bits == UNDECIDED:
        return 0, ODD
    return bits | SIGN_BIT if text[start] == MINUS else bits, at


@inlined
def scan_real_or_gap(text: Pointer, at: int, point: int, following: int) -> tuple[int, int]:
    """Like `scan_real`, but NA, or nothing before the character `following`, reads as NaN."""
    if text[at] == following:
        return NAN_BITS, at
    if text[at] == CAPITAL_N and text[at + 1] == CAPITAL_A:
        return NAN_BITS, at + 2
    return scan_real(text, at, point)


@kernel
def scan_entries(
    characters: np.ndarray,
    limits: np.ndarray,
    has_value: bool,
    indices: np.ndarray,
    bits: np.ndarray,
    count: int,
    at: int,
    stop: int,
) -> tuple[int, int]:
    """Append lines of one index in 1..limit per limit, then a value, to `indices` and `bits`.

    Indices are stored from 0. Returns the new count, and `stop` or the start of the first line
    that is anything else, which is left to the caller.
    """
    text = pointer(characters, 0)
    while at < stop:
        line = at = skip_blanks(text, at)
        if text[at] != LINE_FEED and text[at] != RETURN:
            for axis in range(len(limits)):
                index, at = scan_natural(text, at)
                if not 1 <= index <= limits[axis] or text[at] > SPACE:
                    return count, line
                indices[axis, count] = index - 1
                at = skip_blanks(text, at)
            if has_value:
                bits[count], at = scan_real(text, at, POINT)
                if at == ODD:
                    return count, line
                at = skip_blanks(text, at)
            if text[at] != LINE_FEED and text[at] != RETURN:
                return count, line
            count += 1
        at += 1
    return count, stop


@kernel
def scan_fields(
    characters: np.ndarray,
    at: int,
    pattern: np.ndarray,
    point: int,
    numbers: np.ndarray,
    words: np.ndarray,
) -> int:
    """Read a line for each column of `numbers`. Return the length of `words`, or ODD at a misfit.

    In `pattern`, an ID is digits with no leading zero, a NUMBER gives its bits, a WORD goes on a
    line of `words`, a space stands for one or more, and any other character for itself.
    """
    text, length = pointer(characters, 0), 0
    for row in range(numbers.shape[1]):
        field, line = 0, at
        for k in range(len(pattern)):
            start = at
            if pattern[k] == ID:
                numbers[field, row], at = scan_natural(text, at)
                padded = text[start] == ZERO and at > start + 1
                if at == start or padded or numbers[field, row] == TOO_LARGE:
                    return ODD
                field += 1
            elif pattern[k] == NUMBER:
                numbers[field, row], at = scan_real_or_gap(text, at, point, pattern[k + 1])
                field += 1
            elif pattern[k] == WORD:
                while text[at] != pattern[k + 1] and IN_WORDS[text[at]]:
                    words[length], length, at = text[at], length + 1, at + 1
                words[length], length = LINE_FEED, length + 1
            elif text[at] == pattern[k]:
                at += 1
                while pattern[k] == SPACE and text[at] == SPACE:
                    at += 1
            else:
                return ODD
            if at == ODD or text[line] == LINE_FEED:
                return ODD
    return length
