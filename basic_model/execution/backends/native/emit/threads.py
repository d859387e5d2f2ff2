"""Sharing a large kernel among threads. Each part has elements of its own, so no result depends on who makes them.

A helper thread has a mailbox of four words: its state, a kernel's function, and that function's two pointers. The
caller posts a part to each helper, does the first itself, and then takes back any that hasn't been started. So it
never waits for a helper that is asleep, or that isn't there.
"""

import math

from basic_model.execution.backends.native.kernels import Kernel
from basic_model.execution.backends.native.machine import Processor

MOST_THREADS = 4
# Two cache lines, as some processors fetch them in pairs.
MAILBOX_BYTES = 128

_IDLE, _POSTED, _RUNNING = range(3)
# Smaller kernels take less time than moving their operands to another core.
_FEWEST_MULTIPLICATIONS = 2**20
_FEWEST_ELEMENTS = 2**14
# A helper waits for about a millisecond, which spans a step of the environments between two updates.
_IDLE_TURNS = 2000


def split_of(kernel: Kernel, n_threads: int) -> tuple[int, int] | None:
    """The axis along which a kernel is shared, and the number of parts. None if it isn't."""
    fewest = _FEWEST_MULTIPLICATIONS if kernel.is_product else _FEWEST_ELEMENTS
    if kernel.is_partial or math.prod(kernel.sizes) < fewest:
        return None
    address = kernel.stores[0].place.address
    # By the outermost axis, so that a thread goes on with the rows that it has in its cache.
    for axis, _ in sorted(address.terms, key=lambda term: -term[1]):
        size = kernel.sizes[axis]
        # Within the innermost, each part has whole cache lines.
        unit = 16 if address.factor(axis) == 1 else 1
        if parts := next((count for count in range(n_threads, 1, -1) if size % (count * unit) == 0), 0):
            return axis, parts
    return None


def sharing(processor: Processor) -> str:
    """The function that runs `parts` parts of a kernel."""
    return f"""
declare i32 @{_yield_of(processor)}()

define internal void @share(ptr %kernel, i64 %parts, ptr %arena, ptr %variables, ptr %mailboxes) #0 {{
start:
    br label %post
post:
    %number = phi i64 [1, %start], [%next, %post]
    %box = getelementptr [{MAILBOX_BYTES} x i8], ptr %mailboxes, i64 %number
    %with_kernel = insertvalue [3 x ptr] poison, ptr %kernel, 0
    %with_arena = insertvalue [3 x ptr] %with_kernel, ptr %arena, 1
    %message = insertvalue [3 x ptr] %with_arena, ptr %variables, 2
    %body = getelementptr i64, ptr %box, i64 1
    store [3 x ptr] %message, ptr %body
    store atomic i64 {_POSTED}, ptr %box release, align 8
    %next = add i64 %number, 1
    %posts_more = icmp ne i64 %next, %parts
    br i1 %posts_more, label %post, label %first
first:
    call void %kernel(ptr %arena, ptr %variables, i64 0)
    br label %collect
collect:
    %part = phi i64 [1, %first], [%following, %collected]
    %state = getelementptr [{MAILBOX_BYTES} x i8], ptr %mailboxes, i64 %part
    %attempt = cmpxchg ptr %state, i64 {_POSTED}, i64 {_IDLE} acquire acquire
    %is_taken_back = extractvalue {{i64, i1}} %attempt, 1
    br i1 %is_taken_back, label %alone, label %wait
alone:
    call void %kernel(ptr %arena, ptr %variables, i64 %part)
    br label %collected
wait:
    %now = load atomic i64, ptr %state acquire, align 8
    %is_done = icmp eq i64 %now, {_IDLE}
    br i1 %is_done, label %collected, label %give_way
give_way:
    call i32 @{_yield_of(processor)}()
    br label %wait
collected:
    %following = add i64 %part, 1
    %collects_more = icmp ne i64 %following, %parts
    br i1 %collects_more, label %collect, label %end
end:
    ret void
}}
"""


def serving(processor: Processor) -> str:
    """A helper's loop, which ends when nothing has come for a while. It takes its mailbox, and its number."""
    return f"""
declare i32 @{_yield_of(processor)}()

define internal i32 @main(ptr %box, ptr %number, ptr %unused) #0 {{
start:
    %part = ptrtoint ptr %number to i64
    %body = getelementptr i64, ptr %box, i64 1
    br label %look
look:
    %idle_turns = phi i32 [0, %start], [0, %work], [%more_turns, %give_way]
    %state = load atomic i64, ptr %box monotonic, align 8
    %is_posted = icmp eq i64 %state, {_POSTED}
    br i1 %is_posted, label %claim, label %give_way
claim:
    %attempt = cmpxchg ptr %box, i64 {_POSTED}, i64 {_RUNNING} acquire monotonic
    %is_claimed = extractvalue {{i64, i1}} %attempt, 1
    br i1 %is_claimed, label %work, label %give_way
work:
    %message = load [3 x ptr], ptr %body
    %kernel = extractvalue [3 x ptr] %message, 0
    %arena = extractvalue [3 x ptr] %message, 1
    %variables = extractvalue [3 x ptr] %message, 2
    call void %kernel(ptr %arena, ptr %variables, i64 %part)
    store atomic i64 {_IDLE}, ptr %box release, align 8
    br label %look
give_way:
    call i32 @{_yield_of(processor)}()
    %more_turns = add i32 %idle_turns, 1
    %goes_on = icmp ne i32 %more_turns, {_IDLE_TURNS}
    br i1 %goes_on, label %look, label %end
end:
    ret i32 0
}}
"""


def _yield_of(processor: Processor) -> str:
    """A thread that waits lets others have its core, as when each core has a run of its own."""
    return "SwitchToThread" if "windows" in processor.triple else "sched_yield"
