"""Write numbers as text that reads back exactly."""

import numpy as np
from numpy import uint64

from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.kernels.text.decimals import HIDDEN_BIT, shortest_decimal

PLUS, MINUS, POINT, ZERO, LETTER_E = b"+-.0e"
WIDEST = len("-1.2345678901234567e-308")
MAGNITUDE = 2**63 - 1


@subroutine
def count_digits(digits: int) -> int:
    width, bound = 1, 10
    while digits >= bound:
        width, bound = width + 1, 10 * bound
    return width


@subroutine
def put_digits(digits: int, width: int, out: np.ndarray, at: int) -> int:
    """Write the last `width` digits, with leading zeros, and return the end."""
    left = uint64(digits)
    for place in range(at + width - 1, at - 1, -1):
        out[place] = left % uint64(10) + uint64(ZERO)
        left //= uint64(10)
    return at + width


@subroutine
def put_real(bits: int, out: np.ndarray, at: int) -> int:
    """Write a finite double as `repr` does, but 3 for 3.0, and return the end."""
    if bits < 0:
        out[at] = MINUS
        at += 1
    if bits & MAGNITUDE == 0:
        return put_digits(0, 1, out, at)
    fractional_bits = 1075 - ((bits & MAGNITUDE) >> 52)
    significand = bits & (HIDDEN_BIT - 1) | HIDDEN_BIT
    if 0 <= fractional_bits <= 52 and significand & ((1 << fractional_bits) - 1) == 0:
        whole = significand >> fractional_bits  # as every index is
        return put_digits(whole, count_digits(whole), out, at)
    digits, power = shortest_decimal(bits & MAGNITUDE)
    while digits % 10 == 0:
        digits //= 10
        power += 1
    width = count_digits(digits)
    exponent = power + width - 1
    plain = -4 <= exponent < 16
    whole = max(exponent, 0) + 1 if plain else 1  # the digits before the point
    end = put_digits(digits, width - min(exponent, 0) if plain else width, out, at)
    if end <= at + whole:
        end = put_digits(0, at + whole - end, out, end)
    else:
        for place in range(end, at + whole, -1):
            out[place] = out[place - 1]
        out[at + whole] = POINT
        end += 1
    if plain:
        return end
    out[end], out[end + 1] = LETTER_E, MINUS if exponent < 0 else PLUS
    return put_digits(abs(exponent), 2 + (abs(exponent) >= 100), out, end + 2)


@kernel
def print_rows(bits: np.ndarray, glue: np.ndarray, cuts: np.ndarray, out: np.ndarray) -> int:
    """Write rows of numbers, given WIDEST bytes for each besides the glue; return the length.

    `glue[cuts[k]:cuts[k + 1]]` goes before column k, and its last piece ends the row.
    """
    at, columns = 0, bits.shape[1]
    for row in range(bits.shape[0]):
        for column in range(columns + 1):
            for place in range(cuts[column], cuts[column + 1]):
                out[at] = glue[place]
                at += 1
            if column < columns:
                at = put_real(bits[row, column], out, at)
    return at
