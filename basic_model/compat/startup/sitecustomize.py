"""The runner puts this folder on PYTHONPATH, so that the script and every Python that it starts run this first."""

import importlib.machinery
import importlib.util
import runpy
import sys
from pathlib import Path

if importlib.util.find_spec("_basic_model"):  # the script may start some other installation of Python
    import _basic_model

    _basic_model.prefer_the_programs_own()
    importlib.import_module("_basic_model.compat.import_hook").install()

_others = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _hidden and _hidden.origin:
    runpy.run_path(_hidden.origin, run_name="sitecustomize")
