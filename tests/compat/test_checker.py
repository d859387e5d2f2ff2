from pathlib import Path

import pytest

from basic_model import InputError
from basic_model.compat.project import Project
from basic_model.compat.uses import Uses, certain_imports
from tests.helpers.files import write
from tests.helpers.runs import command


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def uses_of(files, **options):
    """Those of other libraries, in the project of main.py."""
    write(Path(), files)
    project = Project("main.py", False, **options)
    reader = Uses(project)
    return [use for file in project.trees for use in reader.in_file(file) if not use.name.startswith("library")]


def test_check_lists_what_is_unsupported_and_runs_nothing(tmp_path):
    main = """import tensorflow as tf, gym, helper, numpy as np, keras
from tensorflow.python.ops import math_ops
open('ran', 'w')
tf.contrib.opt.GGTOptimizer(tf.contrib.slim.conv2d, tf.app.flags.FLAGS.rate, math_ops.add)
gym.upload(gym.wrappers.Monitor(gym.make('x')), np.float, np.no_such, keras.layers.Dense, keras.layers.Merge)
tf.compat.v1.GraphKeys.INPUTS, tf.mine, tf.GraphKeys.OUTPUTS
import time, no_such_package
time.clock(), time.no_such
"""
    helper = """import main
from tensorflow.contrib.seq2seq import BeamSearchDecoder as Search, xyz
Search(coverage_penalty_weight=1), Search(coverage_penalty_weight=0.0)
import tensorflow as tf
from tensorflow.contrib.cudnn_rnn import CudnnLSTM
tf.GraphKeys.INPUTS = "inputs"
setattr(tf, "mine", 1)
def never_named(): return CudnnLSTM(1, 1), tf.no_such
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
        "main.py:6: tensorflow.GraphKeys.OUTPUTS",
        "main.py:7: no_such_package isn't installed",
        "main.py:8: time.no_such",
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
    assert [use.name for use in uses_of({"main.py": f"import tf\n{source}"})][1:] == expected


LIBRARY = """import tf
__all__ = ["first", "second", "Net", "adam"]
def first(x=tf.default): return second()
def second(): return tf.second
class Net(tf.Base):
    def call(self): return tf.call
def adam(): return tf.adam
ALIAS = {"a": adam}
if sys.platform == "win32": import python_2
def lazy(): import python_2
if __name__ == "__main__": tf.demo(first())
"""
ON_IMPORT = {"tf", "tf.default", "tf.Base"}


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ("from library import first, Net", set()),
        ("import library\nlibrary.first()", {"tf.second"}),
        ("from library import second as other", {"tf.second"}),
        ("from library import *\nclass Mine(Net): pass", {"tf.call"}),
        ("import library\ngetattr(library, 'adam')", {"tf.adam"}),
        ("from library import ALIAS\nALIAS['a']()", {"tf.adam"}),
        ("from library import *\ntf.mine", {"tf.mine"}),
        ("from library import tf as old\nold.mine", {"tf.mine"}),
    ],
)
def test_only_the_used_code_of_an_imported_file_counts(main, expected):
    found = uses_of({"main.py": main, "library.py": LIBRARY, "python_2.py": "print 1"})
    assert {use.name for use in found} == ON_IMPORT | expected


def test_all_code_counts_on_request():
    found = uses_of({"main.py": "import library", "library.py": LIBRARY}, use_all=True)
    assert {use.name for use in found} - ON_IMPORT == {"tf.second", "tf.call", "tf.adam", "tf.demo", "python_2"}


def test_what_counts_as_a_call():
    main = "import tf, library\ntf.a(tf.b, c=tf.c), isinstance(1, tf.d), {1: tf.e}\nclass Mine(tf.f): pass"
    found = uses_of({"main.py": main, "library.py": LIBRARY})
    assert {use.name for use in found if use.is_called} == {"tf.a", "tf.b", "tf.c", "tf.f"}


def test_only_imports_that_always_run_are_needed(tmp_path):
    main = "import a.b, own\ntry: import c\nexcept ImportError: pass\ndef f(): import d, lazy\nif f(): import e"
    write(tmp_path, {"main.py": main, "own.py": "from g import h", "lazy.py": "import i"})
    assert [use.name for _, use in certain_imports(Project("main.py", False))] == ["a", "g"]


@pytest.mark.parametrize(
    ("script", "start", "is_module"),
    [
        ("bin/run.py", "import sys\nsys.path.append(up(__file__))\nimport lib.net", False),
        ("bin/run.py", "import sys\nsys.path.insert(0, '../lib/')\nimport net", False),
        ("bin/run.py", "from lib import net", False),
        ("bin.run", "from ..lib.net import *", True),
    ],
)
def test_the_project_is_followed_from_any_script(script, start, is_module, tmp_path):
    write(
        tmp_path, {"bin/run.py": start, "lib/net.py": "from . import part", "lib/part.py": "", "unused.py": "print 1"}
    )
    files = Project(script, is_module).trees
    assert [file.as_posix() for file in files] == ["bin/run.py", "lib/net.py", "lib/part.py"]
    with pytest.raises(InputError, match=r"unused\.py, line 1 isn't Python 3"):
        Project("unused.py", False)


def test_a_module_that_its_package_lacks_is_refused(tmp_path):
    write(tmp_path, {"tool/__init__.py": "", "tool/__main__.py": ""})
    assert Project("tool", True).script == Path("tool/__main__.py")
    with pytest.raises(InputError, match=r"There is no module tool\.misspelt"):
        Project("tool.misspelt", True)


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--all"], 1)])
def test_a_branch_of_an_imported_function_is_listed_and_fails_only_on_request(flags, status, tmp_path):
    library = "import time\ndef f(fast):\n    if fast:\n        time.no_such()"
    write(tmp_path, {"main.py": "import library\nlibrary.f(False)", "library.py": library})
    done = command("run", "--check", *flags, "main.py", cwd=tmp_path)
    assert (done.stdout, done.returncode) == ("library.py:4: time.no_such (in a branch)\n", status)
