"""A loop as old agents have it: act, predict and train a 48×48 network, with three calls of `Session.run` a step.

It runs on plain `tf.compat.v1` and under `basic-model run`, turn about, and checks that both end on the same weights.
"""

import hashlib
import importlib
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np

ROUNDS, WARM_UP, STEPS, BATCH = 5, 200, 2000, 32
WAYS = {"tf.compat.v1": [], "basic-model run": ["-m", "basic_model", "run"]}


def loop() -> None:
    tf: Any = importlib.import_module("tensorflow.compat.v1")
    tf.disable_v2_behavior()
    rng = np.random.RandomState(0)
    states, targets = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32, [None, 2])
    values = states
    for shape in (4, 48), (48, 48), (48, 2):
        kernel, bias = tf.Variable(rng.normal(0, 0.1, shape), dtype=tf.float32), tf.Variable(tf.zeros(shape[1]))
        values = tf.matmul(values if values is states else tf.nn.relu(values), kernel) + bias
    train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(values - targets)))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step, batch in enumerate(rng.normal(size=(WARM_UP + STEPS, BATCH, 4))):
            if step == WARM_UP:
                start = time.perf_counter()
            action = session.run(values, {states: batch[:1]}).argmax()
            wanted = session.run(values, {states: batch})
            wanted[:, action] = batch[:, 0] + 0.9 * wanted.max(1)
            session.run(train, {states: batch, targets: wanted})
        seconds = time.perf_counter() - start
        weights = b"".join(value.tobytes() for value in session.run(tf.trainable_variables()))
    print(seconds / STEPS * 1e6, hashlib.sha256(weights).hexdigest())


def main() -> None:
    rounds = [
        [subprocess.check_output([sys.executable, *way, __file__, "loop"], text=True).split() for way in WAYS.values()]
        for _ in range(ROUNDS)
    ]
    if len({digest for results in rounds for _, digest in results}) > 1:
        sys.exit("The weights differ.")
    for way, results in zip(WAYS, zip(*rounds, strict=True), strict=True):
        print(f"{way}: {statistics.median(float(micros) for micros, _ in results):.0f} µs a step")
    ratios = [float(plain[0]) / float(ours[0]) for plain, ours in rounds]
    print(f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f}), with the same weights")


if __name__ == "__main__":
    loop() if sys.argv[1:] == ["loop"] else main()
