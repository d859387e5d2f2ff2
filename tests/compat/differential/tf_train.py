"""The optimizers, schedules and averages of `tf.train`, `contrib.opt` and `contrib.training`."""

import functools
import tempfile

import numpy as np
import tensorflow as tf
from harness import numbers
from observing import UNSUPPORTED, generated, listed, names, numbered_seeds, side_by_side

NAMES = sorted({*listed("tf_train", "train", "contrib.opt", "contrib.training"), "contrib.layers.optimize_loss"})


def public_names():
    return NAMES


def model(resources=False):
    """A table of which one row is read twice and one never, a gain, and a weight whose gradient is 0."""
    table = tf.get_variable("table", initializer=numbers("table", 4, 2), use_resource=resources)
    gain = tf.get_variable("gain", initializer=numbers("gain", 2), use_resource=resources)
    idle = tf.get_variable("idle", initializer=numbers("idle", 2), use_resource=resources)
    return tf.reduce_sum(tf.square(tf.gather(table, [0, 2, 2, 1]) * gain - 1) + 0 * idle)


def minimized(optimizer, resources=False):
    """All gradients are ready before any update, as otherwise the two race on 1.15."""
    pairs = optimizer.compute_gradients(model(resources), gate_gradients=optimizer.GATE_GRAPH)
    with tf.control_dependencies([getattr(gradient, "values", gradient) for gradient, _ in pairs]):
        return optimizer.apply_gradients(pairs, tf.train.get_or_create_global_step())


def with_fixed_gradients(optimizer, resources=False):
    return optimizer.apply_gradients(fixed_gradients(resources))


def fixed_gradients(resources=False):
    model(resources)
    rows = tf.IndexedSlices(tf.constant(numbers("rows", 3, 2)), tf.constant([0, 2, 2]), tf.constant([4, 2]))
    return list(zip([rows, tf.constant([1.0, -2.0])], tf.trainable_variables()))


def stepped(build):
    """The names of all variables in order, and their values after four steps."""
    with numbered_seeds():
        step = build()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(4):
            step(session) if callable(step) else session.run(step)
        values = session.run(tf.global_variables())
    return {"names": names(tf.GraphKeys.GLOBAL_VARIABLES), "first": values[:3], "others": side_by_side(values[3:])}


def both_kinds(*args, label="", use=minimized, **options):
    return {
        label: lambda f: use(f(*args, **options)),
        f"{label} on resources".strip(): lambda f: use(f(*args, **options), True),
    }


def averaged(average, tensor=False, resources=False):
    step = minimized(tf.train.GradientDescentOptimizer(0.1), resources)
    sources = [tf.identity(tf.trainable_variables()[1], "value")] if tensor else None
    update = average.apply(sources)
    return lambda session: (session.run(step), session.run(update))


def swapped(kind):
    optimizer = kind(tf.train.AdamOptimizer(0.1), 0.5)
    step = minimized(optimizer)
    swapping, plain = optimizer.swapping_saver(), tf.train.Saver()

    def step_and_swap(session):
        session.run(step)
        with tempfile.TemporaryDirectory() as folder:
            plain.restore(session, swapping.save(session, folder + "/swapped"))

    return step_and_swap


def own_optimizer(base):
    """As agents write their own RMSProp, on the methods that a subclass is meant to use."""

    class Signed(base):
        def _create_slots(self, variables):
            for variable in variables:
                self._zeros_slot(variable, "sum", self._name)

        def _apply_dense(self, gradient, variable):
            return variable.assign_sub(0.1 * self.get_slot(variable, "sum").assign_add(tf.sign(gradient))).op

        def _apply_sparse(self, gradient, variable):
            return self._apply_dense(tf.convert_to_tensor(gradient), variable)

    return minimized(Signed(False, "Signed"))


def two_uses(kind):
    optimizer = kind(0.1)
    loss = model()
    table, gain, _ = tf.trainable_variables()
    steps = [optimizer.minimize(loss, var_list=[table]), optimizer.minimize(loss, var_list=[gain])]
    steps.append(kind(0.1).minimize(loss, var_list=[gain]))
    return lambda session: [session.run(step) for step in steps]


def transformed(transform):
    optimizer = tf.train.GradientDescentOptimizer(0.1)
    return optimizer.apply_gradients(transform(fixed_gradients()))


def step_counter():
    return tf.train.get_or_create_global_step()


RATE_ALONE = "(Adadelta|Adagrad|Adam|Ftrl|(Proximal)?GradientDescent|ProximalAdagrad|RMSProp|AdaMax|LazyAdam)Optimizer"
OPTIMIZERS = {
    RATE_ALONE: both_kinds(0.1),
    "(Adam|RMSProp|AdaMax|LazyAdam)Optimizer": {
        **both_kinds(0.1, label="with epsilon", epsilon=0.1),
        "twice": two_uses,
    },
    "NadamOptimizer": both_kinds(0.1, use=with_fixed_gradients),
    "RMSPropOptimizer": both_kinds(0.1, 0.95, 0.5, 0.01, centered=True, label="centered"),
    "MomentumOptimizer": {**both_kinds(0.01, 0.9), **both_kinds(0.01, 0.9, use_nesterov=True, label="Nesterov")},
    "(Ftrl|ProximalAdagrad|ProximalGradientDescent)Optimizer": (
        both_kinds(0.1, l1_regularization_strength=0.1, l2_regularization_strength=0.2, label="with penalties")
    ),
    "AdagradDAOptimizer": lambda f: with_fixed_gradients(f(0.1, tf.constant(2, tf.int64))),
    "AdamWOptimizer": both_kinds(0.1, 0.1, use=with_fixed_gradients),
    "MomentumWOptimizer": both_kinds(0.1, 0.1, 0.9, use=with_fixed_gradients),
    "extend_with_decoupled_weight_decay": (
        lambda f: with_fixed_gradients(f(tf.train.RMSPropOptimizer)(0.1, learning_rate=0.1))
    ),
    "DecoupledWeightDecayExtension": (
        lambda f: with_fixed_gradients(type("Own", (f, tf.train.AdagradOptimizer), {})(0.1, learning_rate=0.1))
    ),
    "MovingAverageOptimizer": {**both_kinds(tf.train.GradientDescentOptimizer(0.1), 0.5), "swapped": swapped},
    "ScipyOptimizerInterface": lambda f: f(model(), options={"maxiter": 1}).minimize,
    r"train\.Optimizer": own_optimizer,
    "ExponentialMovingAverage": {
        "": lambda f: averaged(f(0.9)),
        "on resources": lambda f: averaged(f(0.9), resources=True),
        "by the step": lambda f: averaged(f(0.9, step_counter())),
        "of a tensor": lambda f: averaged(f(0.9), tensor=True),
        "debiased": lambda f: averaged(f(0.9, zero_debias=True), tensor=True),
    },
    "optimize_loss": {
        name: lambda f, name=name: f(model(), step_counter(), 0.1, name, clip_gradients=0.5)
        for name in ("Adagrad", "Adam", "Ftrl", "Momentum", "RMSProp", "SGD")
    },
    "create_train_op": lambda f: f(model(), tf.train.AdamOptimizer(0.1), gate_gradients=2),
    "clip_gradient_norms": lambda f: transformed(lambda pairs: f(pairs, 0.5)),
    "clip_gradient_norms_fn": lambda f: transformed(f(0.5)),
    "multiply_gradients": lambda f: transformed(lambda pairs: f(pairs, {"gain": 0.1, "table": 0.5})),
}


def scheduled(build):
    step = tf.placeholder(tf.int32, ())
    with numbered_seeds():
        rate = build()(step)
    with tf.Session() as session:
        return np.array([session.run(rate, {step: value}) for value in (0, 1, 5, 9, 10, 11, 20, 35, 1000)])


def schedule(*args, **options):
    return lambda f: lambda step: f(0.5, step, *args, **options)


SCHEDULES = {
    "(exponential|inverse_time|natural_exp)_decay": {"": schedule(10, 0.9), "in steps": schedule(10, 0.9, True)},
    "polynomial_decay": {"": schedule(10, 0.0), "in cycles": schedule(10.0, power=2.0, cycle=True)},
    "(noisy_)?(linear_)?cosine_decay(_restarts)?": {"": schedule(10), "to a floor": schedule(10, alpha=0.1)},
    "piecewise_constant(_decay)?": lambda f: lambda step: f(step, [5, 10], [1.0, 0.5, 0.1]),
}


def settings():
    parameters = tf.contrib.training.HParams(rate=0.1, sizes=[1, 2], name="a", on=False)
    parameters.parse("rate=1,sizes=[3,4,5],on=true,name=b")
    parameters.add_hparam("more", 2)
    parameters.override_from_dict({"rate": 3})
    return {"values": repr(sorted(parameters.values().items())), "json": parameters.to_json(sort_keys=True)}


def parsed():
    return repr(sorted(tf.contrib.training.parse_values("a=1,b=[1,2.5]", {"a": int, "b": float}).items()))


def run_with_its_loss(kind, resources):
    """What a loss is when it is fetched along with the step: the one before the step."""
    loss = model(resources)
    step = kind(0.1).minimize(loss, var_list=tf.trainable_variables()[1:])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return [session.run([step, loss])[1] for _ in range(3)]


CASES = {
    **generated(NAMES, OPTIMIZERS, stepped),
    **generated(NAMES, SCHEDULES, scheduled),
    "contrib.training.HParams": settings,
    "contrib.training.parse_values": parsed,
    "train.AdamOptimizer with its loss": functools.partial(run_with_its_loss, tf.train.AdamOptimizer, False),
    "train.AdamOptimizer with its loss, on resources": functools.partial(
        run_with_its_loss, tf.train.AdamOptimizer, True
    ),
}
LEFT_OUT = {
    r"train\.SyncReplicasOptimizer": "it needs a cluster, and its arithmetic is that of the optimizer that it wraps",
    r"train\.(?!.*(Optimizer|decay|Average)).*": "it handles sessions, input or files, and computes nothing",
    r"contrib\.training\.(.*Hook|.*checkpoint.*|.*eval.*|train|add_gradients_summaries)": "it runs a loop or reports",
    r"contrib\.training\.(.*(Queue|Strategy|sample|bucket|batch).*|byte_size_load_fn)": UNSUPPORTED,
    r"contrib\.opt\.(AGN|.*GS|.*Sign|DropStale|Elastic|External|GGT|LARS|Model|Multi|Reg|Sham|Var|clip).*": UNSUPPORTED,
}
QUICK = r"train\.(AdamOptimizer|ExponentialMovingAverage)|contrib\.opt\.\w+Optimizer( swapped)?|.*optimize_loss Adam"
