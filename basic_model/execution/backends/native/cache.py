"""Machine code on disk, so that a program compiles only the first time that it runs.

The code gets run, so it is kept in the user's own cache folder and nowhere else. A cache that can't be used only
costs time.
"""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

import llvmlite
import platformdirs
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.backends.native.compiler import Compiled, Slot
from basic_model.execution.computation import Block, Computation, Loop
from basic_model.execution.plan import Plan
from basic_model.execution.subgraph import function_references
from basic_model.graph.private_api import GRADIENT_ATTRIBUTE, uses_onednn
from basic_model.support.files import replacing

MOST_BYTES = 2**28
_WRITABLE_BY_OTHERS = 0o022
_ERRORS_OF_DAMAGE = zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError


def cached(computation: Computation, details: object, compile_it: Callable[[], Compiled]) -> Compiled:
    """What `compile_it` gives or raises, from the disk if possible. Only `computation` and `details` may decide it."""
    digest = hashlib.sha256(_versions() + repr(details).encode())
    for part in _described(computation):
        digest.update(len(part).to_bytes(8) + part)
    path = None
    with suppress(OSError, *_ERRORS_OF_DAMAGE):
        path = _folder() / f"{digest.hexdigest()}.zip"
        return _read(path)
    try:
        compiled = compile_it()
    except DeclinedError as error:
        _write(path, {"declined": str(error), "is_slower": error.is_slower}, b"")
        raise
    facts = asdict(compiled)
    _write(path, facts, facts.pop("code"))
    return compiled


def _folder() -> Path:
    folder = platformdirs.user_cache_path("basic-model") / "native"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & _WRITABLE_BY_OTHERS):
        raise PermissionError(f"Others may write to {folder}.")
    return folder


def _read(path: Path) -> Compiled:
    """Load an entry. A zip file has checksums, so a damaged one raises."""
    with zipfile.ZipFile(path) as archive:
        facts, code = json.loads(archive.read("facts.json")), archive.read("code.o")
    with suppress(OSError):
        path.touch()
    if "declined" in facts:
        raise DeclinedError(facts["declined"], is_slower=facts["is_slower"])
    slots = {name: [Slot(**slot) for slot in facts[name]] for name in ("inputs", "outputs")}
    return Compiled(code, **{**facts, **slots})


def _write(path: Path | None, facts: dict[str, object], code: bytes) -> None:
    """Store an entry, and delete the least recently used ones beyond `MOST_BYTES`."""
    if path is None:
        return
    with suppress(OSError):
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.writestr("facts.json", json.dumps(facts))
            archive.writestr("code.o", code)
        total = 0
        for entry in sorted(os.scandir(path.parent), key=lambda entry: -entry.stat().st_mtime):
            total += entry.stat().st_size
            if total > MOST_BYTES:
                Path(entry).unlink()


@cache
def _versions() -> bytes:
    """The versions of all that makes the code. Ours is a hash of `execution`, as an install may be editable."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return digest.digest() + f"{tf.__version__} {llvmlite.__version__} {uses_onednn()}".encode()


def _described(computation: Computation) -> Iterator[bytes]:
    """The parts of a computation's key in the cache."""
    for part in computation.walk():
        specs = [(spec.dtype, spec.shape) for spec in [*part.input_specs, *part.output_specs]]
        yield f"{type(part).__name__} {len(part.parts)} {specs}".encode()
        match part:
            case Plan():
                yield from _described_plan(part)
            case Block():
                yield repr(part.wiring).encode()
            case Loop():
                yield repr([part.n_stacked, part.n_carried, part.length, part.stops]).encode()


def _described_plan(plan: Plan) -> Iterator[bytes]:
    ends = [[item.name for item in items] for items in (plan.feeds, plan.outputs, plan.updates)]
    yield repr([ends, getattr(plan, "checked_as", None)]).encode()
    for handle in plan.variables:
        yield handle.op.node_def.SerializeToString(deterministic=True)

    # Functions are numbered through the whole process, so their names say nothing of them.
    definition = plan.subgraph.definition()
    functions = definition.library.function
    names = {function.signature.name: f"function_{number}" for number, function in enumerate(functions)}
    for node in [*definition.node, *(node for function in functions for node in function.node_def)]:
        node.attr.pop(GRADIENT_ATTRIBUTE, None)
        for reference in function_references(node):
            reference.name = names[reference.name]
    for function in functions:
        function.signature.name = names[function.signature.name]
    yield definition.SerializeToString(deterministic=True)
