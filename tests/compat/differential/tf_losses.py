"""`tf.losses` and `tf.metrics`, and their forerunners in `contrib`."""

import numpy as np
import tensorflow as tf
from harness import numbers
from observing import evaluated, fed, generated, given, ids, listed, names, tensors_in

NAMES = listed("tf_losses", "losses", "metrics", "contrib.losses", "contrib.metrics")
LOSSES = [name for name in NAMES if "losses." in name]
METRICS = [name for name in NAMES if "metrics." in name]
# One-hot actions times their advantages.
TARGETS = [[0.0, -2.5, 0.0], [0.0, 0.0, 0.0], [3.0, 0.0, 0.0]]
EXTREME = [[-1e4, 0.0, 1e4], [-90.0, 90.0, 90.0], [0.0, 1.0, -20.0]]
WEIGHTS = {
    "": lambda: 1.0,
    "with signed weights": lambda: fed([0.0, -2.0, 0.5]),
    "with weights of 0": lambda: fed([0.0, 0.0, 0.0]),
}
THRESHOLDS = [0.0, 0.3, 1.0]


def public_names():
    return NAMES


def ordered(function, labels, predictions):
    """Contrib takes the predictions first."""
    is_contrib = "contrib" in function.__module__ or "slim" in function.__module__
    return (predictions, labels) if is_contrib else (labels, predictions)


def loss(function, labels, predictions, weights=1.0, column=False, **options):
    if column and tf.is_tensor(weights) and ordered(function, True, False)[0]:
        weights = weights[:, None]
    return function(*ordered(function, labels, predictions), weights=weights, **options), tf.losses.get_losses()


def weighted(build):
    return {label: lambda f, weights=weights: build(f, weights()) for label, weights in WEIGHTS.items()}


def collected(function):
    tf.losses.add_loss(tf.reduce_sum(given()))
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.reduce_sum(given()))
    return function()


def reduced(function, *args):
    reductions = sorted(tf.losses.Reduction.all())
    return [function(*args, weights=fed([[0.0], [-2.0], [0.5]]), reduction=reduction) for reduction in reductions]


LOSS_TABLE = {
    "absolute_difference|huber_loss|mean_(pairwise_)?squared_error|sigmoid_cross_entropy": {
        **weighted(lambda f, weights: loss(f, fed(TARGETS), given(3), weights, column=True)),
        "on one item": lambda f: loss(f, fed([[1.0, 0.0]]), fed([[0.0, 0.0]])),
        "at the extremes": lambda f: loss(f, fed(TARGETS), fed(EXTREME)),
    },
    "log_loss|hinge_loss": {"": lambda f: f(*ordered(f, fed([[0.0, 1.0, 1.0, 0.0]]), fed([[0.0, 0.0, 1.0, 0.3]])))},
    "log_loss": {"of advantages": lambda f: loss(f, fed(TARGETS), tf.nn.softmax(given(3)))},
    "softmax_cross_entropy": {
        **weighted(lambda f, weights: loss(f, fed(TARGETS), given(3), weights)),
        "smoothed": lambda f: loss(f, fed(TARGETS), fed(EXTREME), label_smoothing=0.1),
    },
    "sparse_softmax_cross_entropy": weighted(lambda f, weights: loss(f, ids(3), given(5), weights)),
    "cosine_distance": weighted(lambda f, weights: loss(f, given(3), given(3), weights, column=True, axis=1)),
    "compute_weighted_loss": weighted(lambda f, weights: f(given(), weights)),
    r"^losses\.(huber_loss|mean_squared_error)": {"by each reduction": lambda f: reduced(f, fed(TARGETS), given(3))},
    "Reduction": lambda f: reduced(tf.losses.compute_weighted_loss, given(3)),
    "add_loss": lambda f: (f(given()), tf.losses.get_losses()),
    "get_.*": collected,
}


def streamed(build):
    """A metric's value before any update, after one and after two, and what each update returns."""
    built = build()
    value, update = built if isinstance(built, tuple) and len(built) == 2 else (built, [])
    value = tensors_in(value)
    seen = {"names": names(tf.GraphKeys.LOCAL_VARIABLES), "collected": len(names(tf.GraphKeys.METRIC_VARIABLES))}
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        seen["empty"] = session.run(value)
        session.run(update)
        seen["update"] = tf.nest.flatten(session.run(update, dict.fromkeys(tf.get_collection("gain"), 0.5)))
        seen["value"] = session.run(value)
    return seen


def scores(*shape):
    """Between 0 and 1, and other ones in the second batch."""
    gain = tf.placeholder_with_default(1.0, ())
    tf.add_to_collection("gain", gain)
    return np.abs(numbers("scores", 6, *shape)) * gain


def truths():
    return tf.constant([True, False, True, True, False, False])


def classes():
    return tf.constant([0, 2, 2, 1, 0, 2], tf.int64)


def metric(labels, predictions, *args, **options):
    def build(function, weights):
        return function(*ordered(function, labels(), predictions()), *args, weights=weights, **options)

    return {
        "": lambda f: build(f, None),
        "with weights of 0": lambda f: build(f, tf.constant([0.0, 2.0, 0.0, 1.0, 0.5, 0.0])),
    }


COUNTS = "(true|false)_(positives|negatives)|false_(positive|negative)_rate|precision|recall"
METRIC_TABLE = {
    f"(streaming_)?({COUNTS}|accuracy)": metric(truths, lambda: scores() > 0.3),
    f"(streaming_)?({COUNTS})_at_thresholds": metric(truths, scores, THRESHOLDS),
    "(streaming_)?auc": metric(truths, scores, num_thresholds=5),
    "(streaming_)?(sensitivity_at_specificity|specificity_at_sensitivity)": metric(truths, scores, 0.6),
    "(streaming_)?(mean_absolute_error|(root_)?mean_squared_error|covariance|pearson_correlation)": (
        metric(lambda: tf.range(6.0), scores)
    ),
    "(streaming_)?mean_relative_error": lambda f: f(*ordered(f, tf.range(6.0), scores()), tf.range(6.0)),
    "(streaming_)?mean_cosine_distance": lambda f: f(scores(2), scores(2), 1),
    "(streaming_)?mean_iou|mean_per_class_accuracy": metric(classes, lambda: tf.argmax(scores(3), 1), 4),
    "(streaming_)?(sparse_)?(average_precision|precision|recall)_at_k": metric(classes, lambda: scores(3), 2),
    "(streaming_)?(sparse_)?(average_precision|precision|recall)_at_top_k": (
        lambda f: f(*ordered(f, classes(), tf.nn.top_k(scores(3), 2).indices)[:: -1 if is_turned(f) else 1])
    ),
    "(streaming_)?mean(_tensor)?|count": {
        "": lambda f: f(scores()),
        "with weights of 0": lambda f: f(scores(), tf.zeros(6)),
    },
    "percentage_below|streaming_percentage_less": lambda f: f(scores(), 0.3),
    "streaming_concat": lambda f: f(scores()),
    "streaming_dynamic_auc|auc_with_confidence_intervals": lambda f: f(tf.cast(truths(), tf.int64), scores()),
    "f1_score|streaming_curve_points|precision_recall_at_equal_thresholds": (
        lambda f: f(truths(), scores(), num_thresholds=5)
    ),
    "precision_at_recall|recall_at_precision": lambda f: f(truths(), scores(), 0.5),
    "auc_using_histogram": lambda f: f(truths(), scores(), [0.0, 1.0], 5),
    "cohen_kappa": lambda f: f(classes(), tf.argmax(scores(3), 1), 3),
    "confusion_matrix": lambda f: f(classes(), tf.argmax(scores(3), 1)),
    "set_(difference|intersection|union)": lambda f: f(ids(3, 3), ids(3, 2)),
    "set_size": lambda f: f(tf.sets.union(ids(3, 3), ids(3, 2))),
    "aggregate_metrics": lambda f: f(tf.metrics.mean(scores()), tf.metrics.mean(scores(2))),
    "aggregate_metric_map": lambda f: f({"mean": tf.metrics.mean(scores())}),
}


def is_turned(function):
    return function.__name__ == "sparse_recall_at_top_k"


CASES = {**generated(LOSSES, LOSS_TABLE, evaluated), **generated(METRICS, METRIC_TABLE, streamed)}
QUICK = r".*losses\.(softmax_cross_entropy|huber_loss) with .*|metrics\.mean|contrib\.metrics\.streaming_accuracy"
