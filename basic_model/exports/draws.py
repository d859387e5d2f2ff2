"""The random draws of a frozen graph, in forms that ONNX and LiteRT have.

Neither has Philox, and their converters would compute a draw once and keep it as a constant.
"""

import math
from collections.abc import Callable
from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.exports.splicing import Body, bodies_of, find, nodes_of, splice, with_op_replaced

# Gives uniform float32 numbers from 0 to 1 for a shape, or turns such numbers into draws of another distribution.
Fractions = Callable[[tf.Tensor], tf.Tensor]

_PHILOX_BITS = "StatelessRandomUniformFullIntV2"
_NO_DRAWS = ("StatelessIf", "StatelessWhile", "StatelessCase", "StatelessRandomGetKeyCounter", "StatelessRandomGetAlg")
# Giles 2010, "Approximating the erfinv function": its two polynomials for float32, from the highest power.
_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_TAILS = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


def held_at(definition: tf.GraphDef, quantile: float, every_other: float | None = None) -> tf.GraphDef:
    """A copy in which each draw always gives that quantile of its distribution, or `every_other` at odd places."""

    def fractions(shape: tf.Tensor) -> tf.Tensor:
        if every_other is None:
            return tf.fill(shape, quantile)
        places = tf.reshape(tf.range(tf.reduce_prod(shape)), shape)
        return tf.where_v2(tf.equal(places % 2, 0), quantile, every_other)

    return _with_fractions(definition, fractions)


def drawn_by_the_runtime(definition: tf.GraphDef) -> tf.GraphDef:
    """A copy that takes its random numbers from the runtime's own generator."""

    def fractions(shape: tf.Tensor) -> tf.Tensor:
        # With a seed, a runtime would give the same numbers at each start. The clipping also keeps ONNX's converter
        # from folding a scale into the draw, which it gets right only for scalars.
        return _inside(tf.raw_ops.RandomUniform(shape=shape, dtype=tf.float32))

    return _with_fractions(definition, fractions)


def is_draw(node: tf.NodeDef) -> bool:
    """Whether an op draws random numbers."""
    return (node.op.startswith("Stateless") and node.op not in _NO_DRAWS) or "seed2" in node.attr


def draws_in(definition: tf.GraphDef) -> list[tf.NodeDef]:
    return [node for body in bodies_of(definition) for node in nodes_of(body) if is_draw(node)]


def _with_fractions(definition: tf.GraphDef, fractions: Fractions) -> tf.GraphDef:
    """A copy in which all draws of the kinds that are known here are made from `fractions(shape)`."""
    copy = tf.GraphDef()
    copy.CopyFrom(definition)
    for body, node in find(copy, *_FROM_FRACTIONS):
        shape = node.input[0], _type(node, "Tshape" if node.op.startswith("Stateless") else "T")
        splice(body, node, [shape], partial(_floats, fractions, _FROM_FRACTIONS[node.op], _type(node, "dtype")))
    for body, node in find(copy, "RandomUniformInt"):
        bounds = [(name, _type(node, "Tout")) for name in node.input[1:3]]
        splice(body, node, [(node.input[0], _type(node, "T")), *bounds], partial(_integers, fractions))
    for body, node in find(copy, "Multinomial"):
        inputs = [(node.input[0], _type(node, "T")), (node.input[1], tf.int32)]
        splice(body, node, inputs, partial(_classes, fractions, _type(node, "output_dtype")))
    for body, node in find(copy, _PHILOX_BITS):
        _replace_bits(body, node, fractions)
    return with_op_replaced(copy, "Erfinv", _erfinv)


def _replace_bits(body: Body, bits: tf.NodeDef, fractions: Fractions) -> None:
    """Replace the Philox bits of a `RandomStream`.

    It takes them modulo a limit, or under a mask. Each such result becomes a uniform whole number of the same range.
    """
    shape, dtype = (bits.input[0], _type(bits, "Tshape")), _type(bits, "dtype")
    users = [node for node in nodes_of(body) if node.input and node.input[0].split(":")[0] == bits.name]
    for node in users:
        if node.op == "FloorMod":
            splice(body, node, [shape, (node.input[1], dtype)], partial(_below, fractions))
        elif node.op == "BitwiseAnd":
            splice(body, node, [shape, (node.input[1], dtype)], lambda size, mask: _below(fractions, size, mask + 1))
    # A permutation uses the bits themselves, but only to sort them.
    splice(body, bits, [shape], lambda size: _below(fractions, size, tf.constant(2**23, dtype)))


def _type(node: tf.NodeDef, attribute: str) -> tf.DType:
    """The type in one of a node's attributes. A definition leaves out an attribute that has its default."""
    if attribute in node.attr:
        return tf.as_dtype(node.attr[attribute].type)
    return {"Tshape": tf.int32, "dtype": tf.float32, "output_dtype": tf.int64}[attribute]


def _floats(fractions: Fractions, shaped: Fractions, dtype: tf.DType, shape: tf.Tensor) -> tf.Tensor:
    return tf.cast(shaped(fractions(shape)), dtype)


def _below(fractions: Fractions, shape: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
    """Whole numbers from 0 up to a limit, which rounding must not reach."""
    size = tf.cast(limit, tf.float32)
    return tf.cast(tf.minimum(tf.floor(fractions(shape) * size), size - 1), limit.dtype)


def _integers(fractions: Fractions, shape: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    return low + _below(fractions, shape, high - low)


def _classes(fractions: Fractions, dtype: tf.DType, logits: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """`tf.random.categorical`, by the Gumbel-max trick."""
    sizes = tf.shape(logits)
    inside = _inside(fractions(tf.stack([sizes[0], count, sizes[1]])))
    return tf.argmax(tf.expand_dims(tf.cast(logits, tf.float32), 1) - tf.log(-tf.log(inside)), 2, output_type=dtype)


def _normal(fractions: tf.Tensor, central_mass: float = 1.0) -> tf.Tensor:
    return math.sqrt(2) * _erfinv(central_mass * (2 * _inside(fractions) - 1))


def _inside(fractions: tf.Tensor) -> tf.Tensor:
    """Keep fractions away from 0 and 1, which a runtime may draw, and where the transforms here are infinite."""
    return tf.clip_by_value(fractions, 2.0**-24, 1 - 2.0**-24)


def _erfinv(x: tf.Tensor) -> tf.Tensor:
    """The inverse error function, which makes a uniform draw a normal one."""
    w = -tf.log((1 - x) * (1 + x))
    centre = _polynomial(_CENTRE, w - 2.5)
    tails = _polynomial(_TAILS, tf.sqrt(tf.maximum(w, 5)) - 3)
    return x * tf.where_v2(w < 5, centre, tails)


def _polynomial(coefficients: tuple[float, ...], x: tf.Tensor) -> tf.Tensor:
    value = coefficients[0] * x
    for coefficient in coefficients[1:-1]:
        value = (value + coefficient) * x
    return value + coefficients[-1]


# The ops that draw floats, with what makes each from uniform fractions. Keras's layers use the stateless ones, with a
# key from a variable that freezing would hold still.
_FROM_FRACTIONS: dict[str, Fractions] = {
    "RandomUniform": tf.identity,
    "StatelessRandomUniformV2": tf.identity,
    "RandomStandardNormal": _normal,
    "StatelessRandomNormalV2": _normal,
    "TruncatedNormal": partial(_normal, central_mass=math.erf(math.sqrt(2))),
    "StatelessTruncatedNormalV2": partial(_normal, central_mass=math.erf(math.sqrt(2))),
}
