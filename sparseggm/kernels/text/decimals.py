"""Exact conversions between decimals and the bits of a float64.

Both directions multiply by a power of ten held to 128 bits. Reading follows Lemire, "Number
parsing at a gigabyte per second" (2021); writing follows Giulietti, "The Schubfach way to render
doubles" (2020).
"""

import numpy as np
from numpy import int64, uint64

from sparseggm.kernels.support.jit import subroutine

LOWEST_POWER, HIGHEST_POWER = -342, 324
HIDDEN_BIT = 1 << 52
UNDECIDED = -1


def _leading_bits(power: int) -> tuple[int, int]:
    """Return the first 128 bits of 10**power, rounded up, as two words."""
    top, bottom = 10 ** max(power, 0), 10 ** max(-power, 0)
    shift = 127 - (top.bit_length() - 1 if power >= 0 else -bottom.bit_length())
    return divmod(-(-(top << max(shift, 0)) // (bottom << max(-shift, 0))), 2**64)


POWERS = np.array([_leading_bits(p) for p in range(LOWEST_POWER, HIGHEST_POWER + 1)], np.uint64)


@subroutine
def log2_of_power(power: int) -> int:
    """Return floor(log2(10**power))."""
    return (power * 1741647) >> 19


@subroutine
def high_word(a: uint64, b: uint64) -> uint64:
    """Return the upper half of a 128-bit product."""
    half, mask = uint64(32), uint64(0xFFFFFFFF)
    cross = (a >> half) * (b & mask) + (((a & mask) * (b & mask)) >> half)
    other = (a & mask) * (b >> half) + (cross & mask)
    return (a >> half) * (b >> half) + (cross >> half) + (other >> half)


@subroutine
def scaled(word: uint64, power: int) -> tuple[uint64, uint64]:
    """Return the top two of the three words of `word` times the leading bits of 10**power."""
    upper, lower = POWERS[power - LOWEST_POWER, 0], POWERS[power - LOWEST_POWER, 1]
    carried = high_word(word, lower)
    middle = word * upper + carried
    return high_word(word, upper) + uint64(middle < carried), middle


@subroutine
def nearest_double(digits: uint64, power: int, cut_short: bool) -> int:
    """Return the bits of the double nearest digits·10**power.

    Returns UNDECIDED near a tie and outside the normal range. `cut_short` says that more digits
    followed the 19 given.
    """
    if digits == 0:
        return 0
    if not LOWEST_POWER <= power <= HIGHEST_POWER:
        return UNDECIDED
    exponent = log2_of_power(power) + 1023 + 63
    for step in (32, 16, 8, 4, 2, 1):
        if digits >> uint64(64 - step) == 0:
            digits <<= uint64(step)
            exponent -= step
    high, middle = scaled(digits, power)
    spare = 10 + int(int64(high >> uint64(63)))  # the bits of `high` below the significand
    exponent += spare - 10
    past_half = int(int64(high & uint64((1 << spare) - 1))) - (1 << (spare - 1))
    # The product is off by less than one unit of `middle`; lost digits add under 19 of `high`.
    near_tie = (past_half == 0 and middle <= 1) or (past_half == -1 and ~middle <= 1)
    if near_tie or (cut_short and -20 <= past_half < 0) or not 0 < exponent < 2046:
        return UNDECIDED
    significand = int(int64(high >> uint64(spare))) + (past_half >= 0)
    return (exponent << 52) + significand - HIDDEN_BIT  # a carry lands in the exponent


@subroutine
def rounded_to_odd(word: int, power: int) -> int:
    """Return the top word of the scaled product, made odd unless it is exact."""
    high, middle = scaled(uint64(word), power)
    return int(int64(high)) | bool(middle > 1)


@subroutine
def shortest_decimal(bits: int) -> tuple[int, int]:
    """Return the shortest (digits, power) that reads back as a positive, finite double.

    The digits may end in zeros.
    """
    field, fraction = bits >> 52, bits & (HIDDEN_BIT - 1)
    significand = fraction + HIDDEN_BIT if field else fraction
    exponent = max(field, 1) - 1075
    lopsided = fraction == 0 and field > 1  # the double below is half as far as the one above
    power = (exponent * 1262611 - lopsided * 524031) >> 22  # floor(log10) of the interval's width
    shift = exponent + log2_of_power(-power) + 1
    # The value and the ends of its rounding interval, in quarters of 10**power.
    value = rounded_to_odd(4 * significand << shift, -power)
    low = rounded_to_odd((4 * significand - 2 + lopsided) << shift, -power) + (significand & 1)
    high = rounded_to_odd((4 * significand + 2) << shift, -power) - (significand & 1)
    for unit in (10, 1):
        below = value // (4 * unit) * unit
        below_fits, above_fits = low <= 4 * below, 4 * (below + unit) <= high
        if below_fits != above_fits:
            return below + unit * above_fits, power
    return below + (value + (below & 1) > 4 * below + 2), power
