"""A loop as old agents have it: act, predict and train a 48×48 network, with three calls of `Session.run` a step.

It runs on plain `tf.compat.v1` and under `basic-model run`, in turns. Both must also come to the same weights,
within rounding.
"""

import importlib
import json
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np

WARM_UP, COMPARED_STEPS, STEPS_A_MARK, BATCH = 1000, 300, 500, 32
WAYS = {"tf.compat.v1": [], "basic-model run": ["-m", "basic_model", "run"]}


def loop(steps: int) -> None:
    tf: Any = importlib.import_module("tensorflow.compat.v1")
    tf.disable_v2_behavior()
    rng = np.random.RandomState(0)
    states, targets = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32, [None, 2])
    values = states
    for shape in (4, 48), (48, 48), (48, 2):
        kernel, bias = tf.Variable(rng.normal(0, 0.1, shape), dtype=tf.float32), tf.Variable(tf.zeros(shape[1]))
        values = tf.matmul(values if values is states else tf.nn.relu(values), kernel) + bias
    train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(values - targets)))
    batches = rng.normal(size=(2000, BATCH, 4))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in range(steps):
            if step % STEPS_A_MARK == 0:
                print("mark", step, time.monotonic(), flush=True)
            batch = batches[step % len(batches)]
            action = session.run(values, {states: batch[:1]}).argmax()
            wanted = session.run(values, {states: batch})
            wanted[:, action] = batch[:, 0] + 0.9 * wanted.max(1)
            session.run(train, {states: batch, targets: wanted})
        weights = np.concatenate([value.ravel() for value in session.run(tf.trainable_variables())])
    print(json.dumps(weights.tolist()))


def compare(rounds: int) -> None:
    from scripts.benchmarks.turns import ratio, speeds_in_turns  # the loop itself runs outside the project

    commands = {name: [sys.executable, *way, __file__] for name, way in WAYS.items()}
    printed = [subprocess.check_output([*command, str(COMPARED_STEPS)]) for command in commands.values()]
    plain_weights, our_weights = (json.loads(text.splitlines()[-1]) for text in printed)
    if not np.allclose(plain_weights, our_weights, atol=1e-4):
        sys.exit("The weights differ.")
    speeds = speeds_in_turns({name: [*line, str(sys.maxsize)] for name, line in commands.items()}, WARM_UP, rounds)
    print("\n| A bare loop | µs a step |\n|---|--:|")
    for name, found in speeds.items():
        print(f"| `{name}` | {1e6 / statistics.median(found):.0f} |")
    plain, ours = speeds.values()
    print(f"\nRatio: {ratio(ours, plain)}, with the same weights")


if __name__ == "__main__":
    if sys.argv[1:]:
        loop(int(sys.argv[1]))
    else:
        compare(rounds=3)
