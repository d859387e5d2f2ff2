"""A routine as a module with one entry, `i32 run(ptr arena, ptr variables, ptr mailboxes)`, which gives `unmet`.

`variables` points to a list of the variables' addresses, and `threads.py` explains the mailboxes.
"""

from collections.abc import Sequence

from basic_model.execution.backends.native.affine import Affine
from basic_model.execution.backends.native.emit.access import Point, Setting
from basic_model.execution.backends.native.emit.code import POINTER, Code, Value
from basic_model.execution.backends.native.emit.loops import Loops
from basic_model.execution.backends.native.emit.threads import sharing, split_of
from basic_model.execution.backends.native.kernels import (
    Buffer,
    Copy,
    Kernel,
    Loop,
    Place,
    ReturnIf,
    Routine,
    Statement,
    Switch,
)
from basic_model.execution.backends.native.machine import ENTRY, Processor
from basic_model.execution.backends.native.nodes import INT64

_PARAMETERS = "ptr %arena, ptr %variables, ptr %mailboxes"
# LLVM's time for a function grows faster than its length, and has a fixed part too.
_LINES_IN_A_FUNCTION = 300

# Like TensorFlow's kernels, the entry flushes subnormal numbers to 0, as those are many times slower.
_FLUSHING_ON_X86 = """
    %place = alloca i32
    call void @llvm.x86.sse.stmxcsr(ptr %place)
    %mode = load i32, ptr %place
    %flushing = or i32 %mode, u0x8040
    store i32 %flushing, ptr %place
    call void @llvm.x86.sse.ldmxcsr(ptr %place)
    %unmet = call i32 @main(ptr %arena, ptr %variables, ptr %mailboxes)
    store i32 %mode, ptr %place
    call void @llvm.x86.sse.ldmxcsr(ptr %place)
    ret i32 %unmet
"""
_FLUSHING_ON_ARM = """
    %mode = call i64 @llvm.aarch64.get.fpcr()
    %flushing = or i64 %mode, u0x1000000
    call void @llvm.aarch64.set.fpcr(i64 %flushing)
    %unmet = call i32 @main(ptr %arena, ptr %variables, ptr %mailboxes)
    call void @llvm.aarch64.set.fpcr(i64 %mode)
    ret i32 %unmet
"""


def emit(routine: Routine, processor: Processor, n_threads: int) -> tuple[str, int]:
    """The module's text, and the number of threads that it has work for."""
    module = _Module(processor, n_threads)
    return with_entry(module.parts(routine), processor), module.threads_used


def with_entry(parts: Sequence[str], processor: Processor) -> str:
    """A module whose entry calls the function `main` of these parts."""
    bits = 8 * processor.vector_bytes
    entry = _function(f"i32 @{ENTRY}({_PARAMETERS})", [_FLUSHING_ON_ARM if processor.is_arm else _FLUSHING_ON_X86])
    attributes = f'noinline nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
    return "\n".join([*parts, entry, f"attributes #0 = {{ {attributes} }}"])


class _Module:
    def __init__(self, processor: Processor, n_threads: int) -> None:
        self.threads_used = 1
        self._processor = processor
        self._n_threads = n_threads
        self._code = Code()
        self._functions: list[str] = []
        self._tables: dict[bytes, str] = {}

    def parts(self, routine: Routine) -> list[str]:
        main = _function(f"internal i32 @main({_PARAMETERS})", [*self._statements(routine.statements), "ret i32 0"])
        parts = [*self._functions, main, *self._code.declarations]
        for data, name in self._tables.items():
            parts.append(f'{name} = private constant [{len(data)} x i8] c"{_escaped(data)}", align 64')
        if self.threads_used > 1:
            parts.append(sharing(self._processor))
        return parts

    def _statements(self, statements: Sequence[Statement]) -> list[str]:
        """The lines of `main` for these statements. It keeps loops and branches, and calls functions for kernels."""
        lines: list[str] = []
        pending: list[str] = []
        for statement in statements:
            if isinstance(statement, Kernel | Copy):
                pending += self._work(statement)
                if len(pending) >= _LINES_IN_A_FUNCTION:
                    lines += self._called(pending)
            else:
                lines += self._called(pending) + self._control(statement)
        return lines + self._called(pending)

    def _called(self, pending: list[str]) -> list[str]:
        """Moves these lines into a function of their own, and gives the call of it."""
        if not pending:
            return []
        signature = f"void @part{len(self._functions)}({_PARAMETERS})"
        self._functions.append(_function(f"internal {signature}", [*pending, "ret void"]))
        pending.clear()
        return [f"call {signature}"]

    def _work(self, statement: Kernel | Copy) -> list[str]:
        code = self._code
        if isinstance(statement, Copy):
            target, source = statement
            if target.home is not source.home and target.size:
                pointers = f"{self._start_of(target)}, {self._start_of(source)}"
                code.write(f"call void @llvm.memcpy.p0.p0.i64({pointers}, i64 {target.n_bytes}, i1 false)")
        elif split := split_of(statement, self._n_threads):
            return self._shared(statement, *split)
        elif 0 not in statement.sizes:
            changing = statement.stores[0].place.buffer if statement.is_partial else None
            Loops(Setting(code, self._start_of, changing), statement, statement.sizes, self._processor).write()
        return code.take_lines()

    def _shared(self, kernel: Kernel, axis: int, n_parts: int) -> list[str]:
        code = self._code
        sizes = list(kernel.sizes)
        sizes[axis] //= n_parts
        origin = code.binary("mul", Value("%part", INT64), sizes[axis])
        Loops(Setting(code, self._start_of, origins={axis: origin}), kernel, sizes, self._processor).write()
        name = f"@shared{len(self._functions)}"
        signature = f"internal void {name}(ptr %arena, ptr %variables, i64 %part)"
        self._functions.append(_function(signature, [*code.take_lines(), "ret void"]))
        self.threads_used = max(self.threads_used, n_parts)
        return [f"call void @share(ptr {name}, i64 {n_parts}, {_PARAMETERS})"]

    def _control(self, statement: Loop | Switch | ReturnIf) -> list[str]:
        start, middle, end = (self._code.label() for _ in range(3))
        match statement:
            case Loop(test, flag, body):
                lines = [f"br label %{start}", f"{start}:", *self._statements(test)]
                goes_on = self._scalar(flag, lines)
                lines += [f"br {goes_on}, label %{middle}, label %{end}", f"{middle}:"]
                lines += [*self._statements(body), f"br label %{start}"]
            case Switch(choice, branches):
                lines = []
                labels = [self._code.label() for _ in branches]
                cases = " ".join(f"i32 {number}, label %{label}" for number, label in enumerate(labels[:-1]))
                number = self._scalar(choice, lines)
                lines.append(f"switch {number}, label %{labels[-1]} [{cases}]")
                for label, branch in zip(labels, branches, strict=True):
                    lines += [f"{label}:", *self._statements(branch), f"br label %{end}"]
            case ReturnIf(unmet):
                lines = []
                number = self._scalar(unmet, lines)
                lines += [f"switch {number}, label %{middle} [i32 0, label %{end}]", f"{middle}:", f"ret {number}"]
        return [*lines, f"{end}:"]

    def _scalar(self, buffer: Buffer, lines: list[str]) -> Value:
        """The value of a scalar buffer, whose load is added to `lines`."""
        value = Point(Setting(self._code, self._start_of), {}).load(Place(buffer, Affine()))
        lines += self._code.take_lines()
        return value

    def _start_of(self, buffer: Buffer) -> Value:
        code = self._code
        home = buffer.home
        if home.kind == "table":
            return Value(self._tables.setdefault(home.source, f"@table{len(self._tables)}"), POINTER)
        if home.kind == "variable":
            entry = code.value(f"getelementptr ptr, ptr %variables, i64 {home.source}", POINTER, 1, [])
            return code.value(f"load ptr, {entry}", POINTER, 1, [])
        return code.value(f"getelementptr i8, ptr %arena, i64 {home.offset}", POINTER, 1, [])


def _function(signature: str, lines: Sequence[str]) -> str:
    return "\n".join([f"define {signature} #0 {{", *lines, "}"])


def _escaped(data: bytes) -> str:
    return "\\" + data.hex("\\") if data else ""
