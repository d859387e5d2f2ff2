"""The runner puts this folder on PYTHONPATH, so that the script and every Python that it starts run this first."""

import importlib.machinery
import importlib.util
import os
import runpy
import sys
import traceback
from pathlib import Path

# The script may start some other installation of Python, which has no basic-model.
if importlib.util.find_spec("_basic_model"):
    try:
        importlib.import_module("_basic_model").prefer_the_programs_own()
        importlib.import_module("_basic_model.compat.import_hook").install()
    except Exception:
        # Python would print one line, and run the program on today's libraries.
        traceback.print_exc()
        print("basic-model: the old libraries can't be set up, so the program wasn't run.", file=sys.stderr, flush=True)
        os._exit(1)

# This file hides any other `sitecustomize`, so run that one too.
_others = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _hidden and _hidden.origin:
    runpy.run_path(_hidden.origin, run_name="sitecustomize")
