"""A scanner for tidy blocks of a score table, which turns ids into numbers as it goes.

A score table repeats a few thousand ids millions of times. General parsers copy every one of them,
and that is most of their time. Whatever is not tidy is left to the general reader.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba.cpython.unsafe.numbers import trailing_zeros

from evenmatch.jit import kernel

SKIP, SCORE = -1, -2  # a column's role, unless it is the number of a text column

_UNTIDY, _FULL = -1, -2
_NEWLINE, _RETURN, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _E = b'\n\r "+-0e'
_ONES, _HIGHS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)
_TENS = np.array([float(10**power) for power in range(23)])  # all exact
_FIVES = np.array([5**power for power in range(23)], np.int64)
u64 = np.uint64  # an unsigned index spares numba the check for a negative one


class Scanned(NamedTuple):
    score: np.ndarray  # one a line; NaN where the cell is no plain number
    codes: np.ndarray  # a row for each text column, then one for the scores that are NaN
    values: pa.Array  # the text that the codes stand for


def scan(block: bytes, roles: np.ndarray, *, delimiter: str, decimal: str) -> Scanned | None:
    """Read whole lines of UTF-8, or return None if they are not one plain record a line."""
    padded = block + (b"" if block.endswith(b"\n") else b"\n") + bytes(8)
    data = np.frombuffer(padded, np.uint8)[:-8]
    words = np.ndarray(len(data), "<u8", padded, strides=(1,))  # the 8 bytes from every offset
    score = np.empty(_count_lines(data))
    codes = np.empty((max(roles.max(), -1) + 2, len(score)), np.int32)
    found, bits = _FULL, 13
    while found == _FULL:
        bits += 3
        entries = np.empty((2 ** (bits - 1), 3), np.uint64)
        found = _scan(data, words, roles, ord(delimiter), ord(decimal), bits, entries, score, codes)
    if found == _UNTIDY:
        return None
    offsets, text = _gather(data, entries[:found])
    values = pa.StringArray.from_buffers(found, pa.py_buffer(offsets), pa.py_buffer(text))
    return Scanned(score, codes, values)


@kernel
def _count_lines(data: np.ndarray) -> int:
    lines = np.int32(0)
    for at in range(len(data)):
        lines = np.int32(lines + (data[at] == _NEWLINE))
    return int(lines)


@kernel
def _scan(
    data: np.ndarray,
    words: np.ndarray,
    roles: np.ndarray,
    delimiter: int,
    decimal: int,
    bits: int,
    entries: np.ndarray,
    score: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Fill `score`, `codes` and `entries` (key, start, size), and return how many entries."""
    slots = np.full(1 << bits, -1, np.int32)
    # A short cell is often the one above it again: (mask, its bytes and their stop, size).
    above = np.zeros((len(roles), 3), np.uint64)
    above[:, 1] = 1  # which no masked word equals
    at = found = 0
    for row in range(len(score)):
        line = at
        for column in range(len(roles)):
            if column:
                if data[u64(at)] == delimiter:
                    at += 1
                elif delimiter == _SPACE and at > line + 1:
                    return _UNTIDY  # with no delimiter to mark it, any field may be the lost one
            role, begin = roles[column], at
            if words[u64(at)] & above[column, 0] == above[column, 1]:
                codes[u64(role), row] = codes[u64(role), row - 1]
                at += int(np.int64(above[column, 2]))
                continue
            while data[u64(at)] == _SPACE:
                at += 1
            is_quoted = data[u64(at)] == _QUOTE
            start = at = at + 1 if is_quoted else at
            stop = u64(_QUOTE if is_quoted else delimiter) * _ONES
            key = u64(0)
            while True:  # eight bytes at a time, up to the stop or the end of the line
                word = words[u64(at)]
                stops, ends = word ^ stop, word ^ u64(_NEWLINE) * _ONES
                hits = ((stops - _ONES) & ~stops | (ends - _ONES) & ~ends) & _HIGHS
                if hits:
                    break
                key = (key ^ word) * _MIX
                key ^= key >> u64(32)
                at += 8
            rest = u64(trailing_zeros(hits)) >> u64(3)  # type: ignore[call-arg]
            key ^= word & _MASKS[rest] | rest << u64(56)
            at += np.int64(rest)
            size = at - start
            if is_quoted:
                if data[u64(at)] != _QUOTE:
                    return _UNTIDY
                at += 1 + (data[u64(at + 1)] == _RETURN)
                if data[u64(at)] != delimiter and data[u64(at)] != _NEWLINE:
                    return _UNTIDY

            if role >= 0:
                mask = _MASKS[at - begin + 1 if at - begin < 8 else 0]
                above[column, 0], above[column, 2] = mask, at - begin
                above[column, 1] = words[u64(begin)] & mask if mask else u64(1)
            if role == SCORE:
                score[row] = _number(data, start, start + size, decimal)
                role = len(codes) - 1 if np.isnan(score[row]) else SKIP
            if role == SKIP:
                continue
            slot = key * _MIX >> u64(64 - bits)
            code = slots[slot]
            while code >= 0:
                # A short field is its own key. A long one is compared in full.
                if entries[u64(code), 0] == key and entries[u64(code), 2] == u64(size):
                    other, same = np.int64(entries[u64(code), 1]), 0
                    while same + 8 <= size and words[u64(start + same)] == words[u64(other + same)]:
                        same += 8
                    if same + 8 > size:
                        break
                slot = (slot + u64(1)) & u64(len(slots) - 1)
                code = slots[slot]
            if code < 0:
                if found == len(entries):
                    return _FULL
                entries[found, 0], entries[found, 1], entries[found, 2] = key, start, size
                slots[slot] = code = found
                found += 1
            codes[u64(role), row] = code
        if data[u64(at)] != _NEWLINE:
            return _UNTIDY
        at += 1
    return found


@kernel
def _number(data: np.ndarray, at: int, end: int, decimal: int) -> float:
    """Return the float nearest to a plain number of up to 19 digits, or else NaN."""
    is_negative = data[u64(at)] == _MINUS
    at += is_negative
    first, point, digits, is_exact = at, -1, u64(0), True
    while at < end:
        digit = u64(data[u64(at)]) - u64(_ZERO)
        if digit < u64(10):
            is_exact &= bool(digits < u64(10**18))
            digits = digits * u64(10) + digit
        elif data[u64(at)] == decimal and point < 0:
            point = at
        else:
            break
        at += 1
    is_exact &= at - first > (point >= 0)
    places = at - point - 1 if point >= 0 else 0
    if data[u64(at)] | 32 == _E and at + 4 <= end:
        sign, tens, units = data[at + 1], np.int64(data[at + 2]), np.int64(data[at + 3])
        if sign in (_MINUS, _PLUS) and 0 <= tens - _ZERO < 10 and 0 <= units - _ZERO < 10:
            places += (10 * tens + units - 11 * _ZERO) * (1 if sign == _MINUS else -1)
            at += 4
    if at + (data[u64(at)] == _RETURN) != end or not is_exact or not 0 <= places <= 22:
        return np.nan
    value = np.float64(digits) / _TENS[places]
    if digits >> u64(53):
        value = _nearest(value, digits, places)
    return value * (1 - 2 * is_negative)


@kernel
def _nearest(value: float, digits: np.uint64, places: int) -> float:
    """Correct a quotient that was rounded twice, by its exact remainder; NaN where that fails."""
    bits = np.float64(value).view(np.int64)
    fraction, shift, five = bits & (2**52 - 1), 1075 - (bits >> 52) - places, _FIVES[places]
    if not (0 <= shift < 64 and 2 <= fraction < 2**52 - 2):
        return np.nan
    # Both terms overflow, but their difference is small, and so is right.
    twice = 2 * np.int64((digits << u64(shift)) - u64(fraction + 2**52) * u64(five))
    steps = int(twice > five) + int(twice > 3 * five) - int(twice < -five) - int(twice < -3 * five)
    return np.int64(bits + steps).view(np.float64)


@kernel
def _gather(data: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(entries) + 1, np.int32)
    offsets[1:] = np.cumsum(entries[:, 2])
    text = np.empty(offsets[-1], np.uint8)
    for entry in range(len(entries)):
        for at in range(entries[entry, 2]):
            text[offsets[entry] + np.int64(at)] = data[entries[entry, 1] + u64(at)]
    return offsets, text
