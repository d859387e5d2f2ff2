import ast

import pytest

from basic_model import InputError
from basic_model.compat.project import read_project
from basic_model.compat.uses import uses
from tests.helpers.runs import command


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_check_lists_what_is_unsupported_and_runs_nothing(tmp_path):
    main = """import tensorflow as tf, gym, helper, numpy as np, keras
from tensorflow.python.ops import math_ops
open('ran', 'w')
tf.contrib.opt.GGTOptimizer(tf.contrib.slim.conv2d, tf.app.flags.FLAGS.rate, math_ops.add)
gym.upload(gym.wrappers.Monitor(gym.make('x')), np.float, np.no_such, keras.layers.Dense, keras.layers.Merge)
"""
    helper = """import main
from tensorflow.contrib.seq2seq import BeamSearchDecoder as Search, xyz
Search(coverage_penalty_weight=1), Search(coverage_penalty_weight=0.0)
"""
    write(tmp_path, {"main.py": main, "helper.py": helper})
    done = command("run", "--check", "main.py", cwd=tmp_path)
    assert done.stdout.splitlines() == [
        "helper.py:2: tensorflow.contrib.seq2seq.xyz",
        "helper.py:3: tensorflow.contrib.seq2seq.BeamSearchDecoder(coverage_penalty_weight=)",
        "main.py:4: tensorflow.contrib.opt.GGTOptimizer",
        "main.py:5: gym.upload",
        "main.py:5: keras.layers.Merge",
        "main.py:5: numpy.no_such",
    ], done.stderr
    assert done.returncode == 1
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("rnn = tf.contrib.rnn\ndef f(): return rnn.Cell", ["tf.contrib.rnn", "tf.contrib.rnn.Cell"]),
        ("def f(tf): return tf.gone", []),
        ("def f():\n for tf in []: tf.gone\ntf.a", ["tf.a"]),
        ("try: tf.gone\nexcept AttributeError: tf.other", []),
        ("try: tf.gone\nexcept KeyError: pass", ["tf.gone"]),
        ("try: tf.gone\nexcept Exception: pass\nfinally: tf.a", ["tf.a"]),
        ("tf.gone if hasattr(tf, 'gone') else tf.other", ["tf"]),
        ("if tf.__version__ < '1': tf.gone", ["tf.__version__"]),
        ("tf.a(tf.b).c", ["tf.a", "tf.b"]),
        ("tf.a.mine = 1", ["tf.a"]),
    ],
)
def test_what_counts_as_a_use(source, expected):
    assert [use.name for use in uses(ast.parse(f"import tf\n{source}"))][1:] == expected


@pytest.mark.parametrize(
    ("script", "start", "is_module"),
    [
        ("bin/run.py", "import sys\nsys.path.append(up(__file__))\nimport lib.net", False),
        ("bin/run.py", "import sys\nsys.path.insert(0, '../lib/')\nimport net", False),
        ("bin/run.py", "from lib import net", False),
        ("bin.run", "from ..lib.net import *", True),
    ],
)
def test_the_project_is_followed_from_any_script(script, start, is_module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(
        tmp_path, {"bin/run.py": start, "lib/net.py": "from . import part", "lib/part.py": "", "unused.py": "print 1"}
    )
    assert [file.as_posix() for file in read_project(script, is_module)] == ["bin/run.py", "lib/net.py", "lib/part.py"]
    with pytest.raises(InputError, match=r"unused\.py, line 1 isn't Python 3"):
        read_project("unused.py", False)
