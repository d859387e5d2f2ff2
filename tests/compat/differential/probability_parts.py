"""The parameters that cases give to distributions and bijectors, and how they note the results."""

import functools
import types

import tensorflow as tf
from harness import UNAVAILABLE
from observing import exactly, gradients, score, shapes


def real(*shape):
    return exactly(3, *shape)


def positive(*shape):
    return real(*shape) + 1.5


def share(*shape):
    return real(*shape) * 0.4 + 0.5


def triangle():
    return tf.linalg.band_part(real(2, 2), -1, 0) + 2 * tf.eye(2)


def covariance():
    factor = triangle()
    return tf.matmul(factor, factor, transpose_b=True)


def parts(**builds):
    """The value of each part that exists, its shape as known beforehand, and its gradient."""
    seen, fetches = {}, {}
    for name, build in builds.items():
        try:
            built = build()
        except Exception:
            built = None
        if built is None:
            seen[name] = UNAVAILABLE
        elif isinstance(built, str):
            seen[name] = built
        else:
            built = tf.convert_to_tensor(built)
            seen[f"{name} shape"] = shapes([built])
            fetches[name] = built
            if name in ("log_prob", "entropy", "kl", "forward", "inverse", "forward_log_det"):
                slopes = [tf.reshape(slope, [-1]) for slope in gradients(score([built]))]
                fetches[f"{name} dx"] = tf.concat([[0.0], *slopes], 0)
    # On both sides, the graph's optimizer can lose a sign when it merges a Jacobian with that of the inverse.
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Session(config=config) as session:
        session.run(tf.global_variables_initializer())
        return {**seen, **session.run(fetches)}


def of(value, *parameters, **options):
    """Each parameter and option is a constant, or a function that makes a tensor."""

    def made(item):
        return item() if isinstance(item, (types.FunctionType, functools.partial)) else item

    def build(kind):
        return lambda: kind(*map(made, parameters), **{key: made(item) for key, item in options.items()}), value

    return build


def vector(make, *shape):
    return functools.partial(make, *shape or [2])
