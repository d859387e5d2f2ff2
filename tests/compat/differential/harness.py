"""Records what programs of cases give on TensorFlow 1.15, and compares what they give here.

    python harness.py record tf_losses             # on Python 3.7, with the releases in requirements.txt
    basic-model run harness.py compare tf_losses   # here

A program is a module in this folder, in Python 3.7, with these names:

- `CASES` maps a name to a function. Each is called in a graph of its own, and returns what it saw: arrays, numbers
  and text, in dicts and lists. A case that raises on 1.15 is left out of the comparison, as is a part that is
  `UNAVAILABLE` there.
- `public_names()` is called on 1.15. Each name that it returns must be the first word of a case that ran there.
- `LEFT_OUT` maps a pattern of public names to the reason why they need no case.
- `REFUSED` maps a pattern of cases to a pattern of the error that they must raise here.
- `ACCEPTED` maps a pattern of cases to a pattern of their parts that are known to differ, as the manual says.
- `QUICK` is a pattern of the cases that stand for the rest in the default tests.
- `TOLERANCE` maps a pattern of cases to a relative tolerance, where the usual one is too tight.

Only `CASES` is required. Patterns of names and cases must match in full.
"""

import argparse
import importlib
import json
import re
import sys
import traceback
import zlib
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).resolve().with_name("recorded")
IS_OLD = sys.version_info[:2] == (3, 7)
USUAL_TOLERANCE = 1e-3
LONGEST_ARRAY = 12
UNAVAILABLE = "-"


def numbers(name, *shape):
    """Values between -1 and 1 that depend on the name alone, on any NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)


def condensed(values):
    """A few numbers that change when any of the many does: the first four, and four weighted means of them all."""
    weights = numbers("weights", 4, values.size) + np.array([[0], [0], [0], [2]])
    finite = np.where(np.isfinite(values), values, 0)
    return [*values[:4], *weights.dot(finite) / values.size**0.5, np.sum(~np.isfinite(values))]


def flattened(seen, path=""):
    """What a case saw, as a flat dict of text and of lists of numbers. An array's key ends in its type and shape."""
    if isinstance(seen, dict):
        parts = seen.items()
    elif isinstance(seen, (list, tuple)) and not all(isinstance(item, (str, int, type(None))) for item in seen):
        parts = enumerate(seen)
    elif isinstance(seen, (list, tuple)):
        return {path: " ".join(map(str, seen))}
    elif isinstance(seen, (str, bytes, type(None))):
        return {path: str(seen)}
    else:
        return flattened_array(np.asarray(seen), path)
    return {key: value for name, part in parts for key, value in flattened(part, f"{path} {name}".strip()).items()}


def flattened_array(array, path):
    if array.dtype.kind not in "biuf":
        return {path: str(array.tolist())}
    key = f"{path} {array.dtype.kind}{array.dtype.itemsize}{list(array.shape)}"
    values = array.astype(np.float64).ravel()
    if values.size > LONGEST_ARRAY:
        values = condensed(values)
    rounded = [float(f"{value:.5g}") for value in values]
    return {key: [int(value) if value.is_integer() and abs(value) < 1e5 else value for value in rounded]}


def observed(case, verbose):
    import tensorflow as tf

    try:
        with tf.Graph().as_default():
            return flattened(case())
    except Exception as error:
        if verbose:
            traceback.print_exc()
        return {"raises": f"{type(error).__name__}: {error}"}


def setting(program, table, name):
    """The entry of one of a program's tables whose pattern matches the name."""
    for pattern, value in getattr(program, table, {}).items():
        if re.fullmatch(pattern, name):
            return value
    return None


def are_close(found, expected, tolerance):
    if isinstance(found, str) or isinstance(expected, str):
        return found == expected
    # Rounding errors follow the largest value, but an extreme one must not hide the others.
    scale = min(max([abs(value) for value in expected if np.isfinite(value)], default=0), 1)
    return np.allclose(found, expected, rtol=tolerance, atol=tolerance * (scale / 10 + 0.002), equal_nan=True)


def difference(program, name, found, expected):
    """How a case differs from its recording, or None."""
    refusal = setting(program, "REFUSED", name)
    if refusal:
        return None if re.search(refusal, found.get("raises", "")) else f"isn't refused: {str(found)[:300]}"
    if "raises" in found:
        return "raises " + found["raises"][:400]
    for part in [key for key in expected if expected[key] == UNAVAILABLE]:
        found = {key: found[key] for key in found if not f"{key} ".startswith(f"{part} ")}
        found[part] = UNAVAILABLE
    accepted = setting(program, "ACCEPTED", name)
    if accepted:
        found = {key: found[key] for key in found if not re.match(accepted, key)}
        expected = {key: expected[key] for key in expected if not re.match(accepted, key)}
    if found.keys() != expected.keys():
        return f"has {sorted(found.keys() - expected.keys())} in place of {sorted(expected.keys() - found.keys())}"
    tolerance = setting(program, "TOLERANCE", name) or USUAL_TOLERANCE
    wrong = [key for key in expected if not are_close(found[key], expected[key], tolerance)]
    if wrong:
        return f"{wrong[0]} is {found[wrong[0]]}, not {expected[wrong[0]]}. {len(wrong)} of {len(expected)} differ"
    return None


def read(program_name):
    path = RECORDED / f"{program_name}.json"
    return json.loads(path.read_text()) if path.exists() else {"public names": []}


def gaps(program, recording):
    """Yields a line for each case without a recording, and for each public name without a case."""
    for name in sorted(program.CASES.keys() - recording.keys()):
        yield f"{name}: isn't recorded"
    covered = {name.split()[0] for name in program.CASES if "raises" not in recording.get(name, {})}
    for name in recording["public names"]:
        if name not in covered and not setting(program, "LEFT_OUT", name):
            yield f"{name}: has no case"


def record(program, names, verbose):
    import tensorflow as tf

    if not IS_OLD or tf.__version__ != "1.15.5":
        sys.exit("Record on Python 3.7 with TensorFlow 1.15.5.")
    recording = read(program.__name__)
    recording["public names"] = sorted(getattr(program, "public_names", list)())
    for name in names:
        recording[name] = observed(program.CASES[name], verbose)
        if "raises" in recording[name]:
            print(f"{name}: on 1.15 raises {recording[name]['raises'][:200]}")
            recording[name] = {"raises": recording[name]["raises"].split(":")[0]}
    kept = [name for name in ["public names", *program.CASES] if name in recording]
    lines = [json.dumps(name) + ":" + json.dumps(recording[name], separators=(",", ":")) for name in kept]
    (RECORDED / f"{program.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return list(gaps(program, recording))


def compare(program, names, verbose):
    recording = read(program.__name__)
    names = [name for name in names if name in recording and "raises" not in recording[name]]
    problems = []
    for name in names:
        problem = difference(program, name, observed(program.CASES[name], verbose), recording[name])
        if problem:
            problems.append(f"{name}: {problem}")
    print(f"{program.__name__}: {len(problems)} of {len(names)} cases differ")
    return problems + list(gaps(program, recording))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("programs", nargs="+")
    parser.add_argument("-k", default="", help="only the cases in which this pattern is found")
    parser.add_argument("--quick", action="store_true", help="only the cases that match the program's QUICK")
    parser.add_argument("-v", action="store_true", help="show the traceback of each case that raises")
    args = parser.parse_args()
    failed = False
    for program in map(importlib.import_module, args.programs):
        names = [name for name in program.CASES if re.search(args.k, name)]
        if args.quick:
            names = [name for name in names if re.fullmatch(getattr(program, "QUICK", ""), name)]
        for problem in {"record": record, "compare": compare}[args.action](program, names, args.v):
            print("  " + problem, flush=True)
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
