import sys
import weakref

from basic_model.support import garbage


class Cycle:
    def __init__(self, size):
        self.itself, self.load = self, [str(number) for number in range(size)]


def test_garbage_that_was_frozen_is_freed_once_there_is_much_of_it(monkeypatch):
    monkeypatch.setattr(garbage, "_blocks_when_searched", 0)
    garbage.collect_what_has_thawed()
    cycle = Cycle(sys.getallocatedblocks() // 3)
    reference = weakref.ref(cycle)
    with garbage.existing_objects_frozen():
        del cycle
    assert reference() is not None
    garbage.collect_what_has_thawed()
    assert reference() is None
