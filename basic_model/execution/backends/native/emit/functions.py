"""The functions that networks use most, on vectors of float32. Each is right to a few units in the last place."""

import math
from collections.abc import Sequence

import numpy as np

from basic_model.execution.backends.native.emit.code import Code, Value
from basic_model.execution.backends.native.nodes import INT32

_UINT32 = np.dtype(np.uint32)
_UINT64 = np.dtype(np.uint64)

# Adding this rounds a float32 to a whole number, which then stands in its lowest bits.
_ROUNDER = 1.5 * 2**23
_FRACTION_BITS = 23
_EXPONENT_BIAS = 127
# log 2 in two parts. The first has so few bits that its multiples are exact.
_LOG_2_HIGH = 0.693359375
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
# The series of (exp(x) - 1) / x, and in x² that of 2 atanh(x) / x, from the constant term up.
_EXPM1_SERIES = [1 / math.factorial(power) for power in range(1, 8)]
_ATANH_SERIES = [2 / power for power in range(1, 11, 2)]
# In x²: tanh(x) / x as a quotient, with the coefficients that Eigen has.
_TANH_NUMERATOR = [1, 1.340216100e-1, 3.520756727e-3, 2.102733560e-5, 1.394553628e-8]
_TANH_DENOMINATOR = [1, 4.673548340e-1, 2.597254514e-2, 3.326951409e-4, 8.015776984e-7]

_PHILOX_ROUNDS = 10
_PHILOX_FACTORS = 0xD2511F53, 0xCD9E8D57
_PHILOX_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def exponential(code: Code, x: Value) -> Value:
    """exp(x), as 2ⁿ × exp(r) with a small r. Beyond the limits it overflows, or is flushed to 0."""
    x = _clamped(code, x, -104, 89)
    shifted = code.intrinsic("fmuladd", x, 1 / math.log(2), _ROUNDER)
    whole = code.binary("fsub", shifted, _ROUNDER)
    rest = code.intrinsic("fmuladd", whole, -_LOG_2_LOW, code.intrinsic("fmuladd", whole, -_LOG_2_HIGH, x))
    result = _polynomial(code, rest, [1, *_EXPM1_SERIES])

    # In two halves, as 2ⁿ itself may be out of range.
    power = code.binary("sub", code.cast("bitcast", shifted, INT32), _bits(_ROUNDER))
    half = code.binary("ashr", power, 1)
    for exponent in half, code.binary("sub", power, half):
        scale = code.binary("shl", code.binary("add", exponent, _EXPONENT_BIAS), _FRACTION_BITS)
        result = code.binary("fmul", result, code.cast("bitcast", scale, x.dtype))
    return result


def exponential_minus_one(code: Code, x: Value) -> Value:
    near_zero = code.binary("fmul", x, _polynomial(code, x, _EXPM1_SERIES))
    is_near = code.binary("fcmp olt", code.intrinsic("fabs", x), math.log(2) / 2)
    return code.select(is_near, near_zero, code.binary("fsub", exponential(code, x), 1))


def log(code: Code, x: Value) -> Value:
    """log(x), as n log 2 + log m. There m is between √½ and √2, and log m is 2 atanh((m - 1) / (m + 1))."""
    lowest = _bits(math.sqrt(0.5))
    bits = code.binary("sub", code.cast("bitcast", x, INT32), lowest)
    power = code.cast("sitofp", code.binary("ashr", bits, _FRACTION_BITS), x.dtype)
    fraction = code.binary("and", bits, 2**_FRACTION_BITS - 1)
    mantissa = code.cast("bitcast", code.binary("add", fraction, lowest), x.dtype)
    ratio = code.binary("fdiv", code.binary("fsub", mantissa, 1), code.binary("fadd", mantissa, 1))
    series = code.binary("fmul", ratio, _polynomial(code, code.binary("fmul", ratio, ratio), _ATANH_SERIES))
    result = code.intrinsic("fmuladd", power, math.log(2), series)

    result = code.select(code.binary("fcmp oeq", x, math.inf), x, result)
    result = code.select(code.binary("fcmp oeq", x, 0), -math.inf, result)
    return code.select(code.binary("fcmp ult", x, 0), math.nan, result)


def log_plus_one(code: Code, x: Value) -> Value:
    """log(1 + x), times a quotient that makes up for what adding 1 has rounded away."""
    total = code.binary("fadd", x, 1)
    result = code.binary("fmul", log(code, total), code.binary("fdiv", x, code.binary("fsub", total, 1)))
    is_itself = code.binary("or", code.binary("fcmp oeq", total, 1), code.binary("fcmp oeq", x, math.inf))
    return code.select(is_itself, x, result)


def tanh(code: Code, x: Value) -> Value:
    x = _clamped(code, x, -9, 9)
    square = code.binary("fmul", x, x)
    numerator = code.binary("fmul", x, _polynomial(code, square, _TANH_NUMERATOR))
    return _clamped(code, code.binary("fdiv", numerator, _polynomial(code, square, _TANH_DENOMINATOR)), -1, 1)


def philox(code: Code, key: Value, low: Value, high: Value, word: Value) -> Value:
    """One of the four words that Philox 4×32 makes of a counter, whose halves are `low` and `high`."""
    keys = _halves(code, key)
    words = [*_halves(code, low), *_halves(code, high)]
    for _ in range(_PHILOX_ROUNDS):
        first = _halves(code, code.binary("mul", code.cast("zext", words[0], _UINT64), _PHILOX_FACTORS[0]))
        second = _halves(code, code.binary("mul", code.cast("zext", words[2], _UINT64), _PHILOX_FACTORS[1]))
        words = [
            code.binary("xor", code.binary("xor", second[1], words[1]), keys[0]),
            second[0],
            code.binary("xor", code.binary("xor", first[1], words[3]), keys[1]),
            first[0],
        ]
        keys = [code.binary("add", half, step) for half, step in zip(keys, _PHILOX_KEY_STEPS, strict=True)]
    result = words[0]
    for number in 1, 2, 3:
        result = code.select(code.binary("icmp eq", word, number), words[number], result)
    return result


def _halves(code: Code, value: Value) -> list[Value]:
    return [code.cast("trunc", half, _UINT32) for half in (value, code.binary("lshr", value, 32))]


def _clamped(code: Code, x: Value, low: float, high: float) -> Value:
    """`x` within these bounds. NaN stays NaN."""
    x = code.select(code.binary("fcmp ogt", low, x), low, x)
    return code.select(code.binary("fcmp olt", high, x), high, x)


def _polynomial(code: Code, x: Value, coefficients: Sequence[float]) -> Value:
    result = code.intrinsic("fmuladd", x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = code.intrinsic("fmuladd", result, x, coefficient)
    return result


def _bits(number: float) -> int:
    return int(np.float32(number).view(np.int32))
