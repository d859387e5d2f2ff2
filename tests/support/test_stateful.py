import json
import random
from collections import deque, namedtuple
from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from basic_model import InputError
from tests.helpers.states import through_disk
from utility.stateful import Stateful

Pair = namedtuple("Pair", "first second")


class Holder(Stateful):
    def __init__(self, value=None, other=0):
        super().__init__(["value", "other"])
        self.value, self.other = value, other


def test_children_are_restored_in_place_and_types_are_kept():
    child = Holder(1)
    parent = Holder({"child": child, "pair": Pair(1, [2])})
    state = through_disk(parent.get_state())
    child.value, parent.value["pair"] = 2, Pair(3, [4])
    parent.set_state(state)
    assert parent.value["child"] is child
    assert child.value == 1
    assert (type(parent.value["pair"]), parent.value["pair"]) == (Pair, (1, [2]))


@pytest.mark.parametrize(
    ("value", "state", "message"),
    [
        (1, {"other": 5}, "value is missing"),
        ([Holder(), Holder()], Holder([Holder()], 5).get_state(), "has 2 items"),
        ((1, 2), {"value": (1,), "other": 5}, "has 2 items"),
        (np.zeros(2), {"value": np.zeros(3), "other": 5}, "shape"),
        (np.random.default_rng(), {"value": {}, "other": 5}, "random generator"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(value, state, message):
    holder = Holder(value)
    with pytest.raises(InputError, match=message):
        holder.set_state(state)
    assert holder.value is value
    assert holder.other == 0


def test_a_snapshot_is_not_reached_by_later_changes():
    holder = Holder(np.zeros(2))
    state = holder.get_state()
    holder.value += 1
    holder.set_state(state)
    holder.value += 1
    assert not state["value"].any()


def test_fields_are_inferred_from_annotations_and_inherited():
    @Stateful.infer_class_state
    class Base(Stateful):
        shared: ClassVar[int] = 0
        count: int = 1

    @Stateful.infer_class_state
    class Child(Base):
        inner: Holder

    child = Child()
    child.inner = Holder(2)
    assert child.pop_state() == {"count": 1, "inner": {"value": 2, "other": 0}}
    assert (child.count, child.inner.value) == (None, None)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_generators_go_on_where_they_were(make):
    first, second = Holder(make(0)), Holder(make(1))
    second.set_state(through_disk(first.get_state()))
    assert second.value.random() == first.value.random()


def test_what_cannot_be_saved_is_named():
    with pytest.raises(InputError, match=r"state\.value\[0\] can't be saved: it is a function"):
        through_disk(Holder([json.dumps]).get_state())


keys = st.one_of(st.text(), st.integers(), st.tuples(st.integers(), st.booleans()))
dtypes = st.one_of(arrays.boolean_dtypes(), arrays.integer_dtypes(), arrays.floating_dtypes())
leaves = st.one_of(
    st.none(),
    keys,
    st.floats(),
    st.binary(),
    st.sets(st.integers(), max_size=1),
    arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=12)),
    dtypes.flatmap(arrays.from_dtype),
)
states = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner),
        st.builds(Pair, inner, inner),
        st.builds(deque, st.lists(inner, max_size=3), st.just(3)),
        st.dictionaries(keys, inner, max_size=3),
    ),
    max_leaves=8,
)


@given(states)
def test_any_state_comes_back_from_disk_exactly(value):
    restored = Holder()
    restored.set_state(through_disk(Holder(value).get_state()))
    with np.printoptions(floatmode="unique", threshold=10**6):
        assert repr(restored.value) == repr(value)
