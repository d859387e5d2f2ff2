"""HLO's elementwise ops as instructions. Where LLVM would leave a result undefined, they give the one that XLA does."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from basic_model.execution.backends.native.emit import functions
from basic_model.execution.backends.native.emit.code import Code, Value, constant, suffix
from basic_model.execution.backends.native.lower.hlo import lacking
from basic_model.execution.backends.native.nodes import BOOL

_FLOAT_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTEGER_INSTRUCTIONS = {"add": "add", "subtract": "sub", "multiply": "mul", "and": "and", "or": "or", "xor": "xor"}
_INTRINSICS = {
    "abs": "fabs",
    "sqrt": "sqrt",
    "floor": "floor",
    "ceil": "ceil",
    "round-nearest-even": "roundeven",
    "round-nearest-afz": "round",
    "multiply-add": "fmuladd",
}
_ON_VECTORS: dict[str, Callable[[Code, Value], Value]] = {
    "exponential": functions.exponential,
    "exponential-minus-one": functions.exponential_minus_one,
    "log": functions.log,
    "log-plus-one": functions.log_plus_one,
    "tanh": functions.tanh,
}
# All else comes from the C library, a lane at a time. These have other names there.
_C_NAMES = {
    "exponential": "exp",
    "exponential-minus-one": "expm1",
    "log-plus-one": "log1p",
    "sine": "sin",
    "cosine": "cos",
    "power": "pow",
    "remainder": "fmod",
}
# XLA looks at so many bits of an integer exponent.
_EXPONENT_BITS = 6


def compute(code: Code, op: str, operands: Sequence[Value], dtype: np.dtype, detail: Any = None) -> Value:
    match op:
        case "select":
            return code.select(*operands)
        case "compare":
            return _compare(code, detail, *operands)
        case "convert":
            return _convert(code, operands[0], dtype)
        case "bitcast-convert":
            return code.cast("bitcast", operands[0], dtype)
        case "philox":
            return functions.philox(code, *operands)
    if operands[0].dtype.kind == "f":
        return _on_floats(code, op, *operands)
    return _on_integers(code, op, *operands)


def _compare(code: Code, direction: str, left: Value, right: Value) -> Value:
    relation = direction.lower()
    if left.dtype.kind == "f":
        return code.binary("fcmp une" if relation == "ne" else f"fcmp o{relation}", left, right)
    sign = "" if relation in ("eq", "ne") else _sign_of(left)
    return code.binary(f"icmp {sign}{relation}", left, right)


def _convert(code: Code, value: Value, dtype: np.dtype) -> Value:
    if dtype == BOOL:
        return _compare(code, "NE", value, constant(0, value.dtype))
    is_wider = dtype.itemsize > value.dtype.itemsize or value.dtype == BOOL
    if value.dtype.kind == "f" and dtype.kind == "f":
        return code.cast("fpext" if is_wider else "fptrunc", value, dtype)
    if value.dtype.kind == "f":
        result = value._replace(dtype=dtype)
        name = f"llvm.fpto{_sign_of(result)}i.sat.{suffix(result)}.{suffix(value)}"
        return code.call(name, [value], dtype, value.lanes)
    if dtype.kind == "f":
        return code.cast(f"{_sign_of(value)}itofp", value, dtype)
    extension = "sext" if value.dtype.kind == "i" else "zext"
    return code.cast(extension if is_wider else "trunc", value, dtype)


def _on_floats(code: Code, op: str, x: Value, *others: Value) -> Value:
    if op in _FLOAT_INSTRUCTIONS:
        return code.binary(_FLOAT_INSTRUCTIONS[op], x, *others)
    if op in _INTRINSICS:
        return code.intrinsic(_INTRINSICS[op], x, *others)
    if op in _ON_VECTORS and x.dtype == np.float32:
        return _ON_VECTORS[op](code, x)
    match op:
        case "negate":
            return code.value(f"fneg {x}", x.dtype, x.lanes, [x])
        case "maximum" | "minimum":
            # NaN wins. With a constant first, as in a ReLU, this is one instruction.
            first, second = sorted([x, *others], key=lambda value: not value.is_constant)
            wins = code.binary("fcmp ogt" if op == "maximum" else "fcmp olt", first, second)
            return code.select(code.binary("fcmp uno", first, first), first, code.select(wins, first, second))
        case "sign":
            return code.select(code.binary("fcmp one", x, 0), code.intrinsic("copysign", 1, x), x)
        case "is-finite":
            return code.binary("fcmp olt", code.intrinsic("fabs", x), math.inf)
        case "rsqrt":
            return code.binary("fdiv", 1, code.intrinsic("sqrt", x))
        case "logistic":
            power = _on_floats(code, "exponential", _on_floats(code, "negate", x))
            return code.binary("fdiv", 1, code.binary("fadd", power, 1))
        case "power" if others[0] == constant(2, x.dtype):
            return code.binary("fmul", x, x)
    name = _C_NAMES.get(op, op) + ("f" if x.dtype == np.float32 else "")
    lanes = range(max(value.lanes for value in (x, *others)))
    return code.vector(
        [code.call(name, [code.lane(item, lane) for item in (x, *others)], x.dtype, 1) for lane in lanes]
    )


def _on_integers(code: Code, op: str, x: Value, *others: Value) -> Value:
    if op in _INTEGER_INSTRUCTIONS:
        return code.binary(_INTEGER_INSTRUCTIONS[op], x, *others)
    bits = 8 * x.dtype.itemsize
    match op:
        case "multiply-add":
            return code.binary("add", code.binary("mul", x, others[0]), others[1])
        case "maximum" | "minimum":
            return code.intrinsic(_sign_of(x) + op[:3], x, *others)
        case "not":
            return code.binary("xor", x, -1)
        case "negate":
            return code.binary("sub", 0, x)
        case "abs":
            return code.intrinsic("smax", x, code.binary("sub", 0, x)) if x.dtype.kind == "i" else x
        case "sign" if x.dtype.kind == "u":
            return code.intrinsic("umin", x, 1)
        case "sign":
            return code.intrinsic("smax", code.intrinsic("smin", x, 1), -1)
        case "shift-right-arithmetic":
            return code.binary("ashr", x, code.intrinsic("umin", others[0], bits - 1))
        case "shift-left" | "shift-right-logical":
            shifted = code.binary("shl" if op == "shift-left" else "lshr", x, others[0])
            return code.select(code.binary("icmp ult", others[0], bits), shifted, 0)
        case "divide" | "remainder":
            return _divide(code, op, x, others[0])
        case "power":
            return _power(code, x, others[0])
    raise lacking(f"{op} op for integers")


def _divide(code: Code, op: str, x: Value, divisor: Value) -> Value:
    """An integer quotient or remainder that never traps: not for 0, nor for the lowest number divided by -1."""
    is_zero = would_trap = code.binary("icmp eq", divisor, 0)
    if x.dtype.kind == "i":
        is_lowest = code.binary("icmp eq", x, np.iinfo(x.dtype).min)
        overflows = code.binary("and", is_lowest, code.binary("icmp eq", divisor, -1))
        would_trap = code.binary("or", is_zero, overflows)
    result = code.binary(_sign_of(x) + op[:3], x, code.select(would_trap, 1, divisor))
    return code.select(is_zero, -1 if op == "divide" else x, result)


def _power(code: Code, base: Value, exponent: Value) -> Value:
    """An integer power, by squaring. A requirement has checked that the exponent is small, and not negative."""
    result = constant(1, base.dtype)
    for bit in range(_EXPONENT_BITS):
        is_set = code.binary("icmp ne", code.binary("and", exponent, 1 << bit), 0)
        result = code.select(is_set, code.binary("mul", result, base), result)
        base = code.binary("mul", base, base)
    return result


def across_lanes(code: Code, op: str, vector: Value) -> Value:
    """A commutative op over all lanes, by halves."""
    odd_ones = []
    while vector.lanes > 1:
        half, is_odd = divmod(vector.lanes, 2)
        if is_odd:
            odd_ones.append(code.lane(vector, vector.lanes - 1))
        parts = [code.lane(vector, 0), code.lane(vector, 1)]
        if half > 1:
            parts = [code.shuffle(vector, vector, range(start, start + half)) for start in (0, half)]
        vector = compute(code, op, parts, vector.dtype)
    for scalar in odd_ones:
        vector = compute(code, op, [vector, scalar], vector.dtype)
    return vector


def neutral(op: str, dtype: np.dtype) -> Value:
    """The identity element of a commutative op, such as 0 for `add`."""
    if dtype.kind == "f":
        lowest, highest = -math.inf, math.inf
    else:
        lowest, highest = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return constant({"add": 0, "or": 0, "multiply": 1, "and": -1, "maximum": lowest, "minimum": highest}[op], dtype)


def _sign_of(value: Value) -> str:
    return "s" if value.dtype.kind == "i" else "u"
