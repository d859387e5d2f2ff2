"""Python and NumPy under the runner. Each program passes on the releases of 2019 too."""

from pathlib import Path

import pytest

from tests.helpers.runs import command

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize("program", ["old_arithmetic", "old_arrays", "old_python"])
def test_programs_get_the_old_results(program, tmp_path):
    done = command("run", PROGRAMS / f"{program}.py", tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_a_numpy_without_the_old_rules_is_refused_before_anything_runs(flags, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import numpy\nnumpy.__version__ = '2.2.0'")
    (tmp_path / "main.py").write_text("import numpy\nprint('ran')")
    done = command("run", *flags, tmp_path / "main.py", PYTHONPATH=str(tmp_path))
    assert done.returncode
    assert not done.stdout
    assert "this is 2.2.0" in done.stderr
    assert "[tf1]" in done.stderr


@pytest.mark.long
def test_a_graph_with_the_shapes_that_1_15_recorded_for_batch_norm_is_imported(tmp_path):
    (tmp_path / "main.py").write_text("""
import tensorflow as tf
x = tf.ones([1, 2, 2, 3])
y = tf.nn.fused_batch_norm(x, [2.0] * 3, [0.0] * 3, [0.0] * 3, [1.0] * 3, is_training=False)[0]
gradient = tf.gradients(y, x)[0]
saved = tf.train.export_meta_graph()
(node,) = [node for node in saved.graph_def.node if node.op == "FusedBatchNormGradV3"]
for shape in node.attr["_output_shapes"].list.shape[3:]:
    shape.dim[0].size = 3
with tf.Session(graph=tf.Graph()) as session:
    tf.train.import_meta_graph(saved)
    assert abs(session.run(gradient.name) - 2).max() < 0.01
""")
    done = command("run", tmp_path / "main.py")
    assert done.returncode == 0, done.stderr
