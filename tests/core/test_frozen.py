import copy
import inspect
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.events import Noticed
from agentrepl.core.frozen import frozen, quick_evolve


def classes(frozen):
    @frozen
    class Base:
        number: int
        table: dict = attrs.field(hash=False)
        cache: int = attrs.field(eq=False, repr=False)

    @frozen(kw_only=True)
    class Child(Base):
        text: str = ""

    Base.__qualname__, Child.__qualname__ = "Base", "Child"
    return Base, Child


OURS, THEIRS = classes(frozen), classes(attrs.frozen)
BIT = st.integers(0, 1)
VALUES = st.tuples(BIT, BIT, BIT, BIT)


def make(kinds, values):
    kind, number, key, cache = values
    return kinds[kind](number=number, table={key: 0}, cache=cache)


@given(VALUES, VALUES)
def test_records_compare_hash_and_print_as_those_of_attrs(one, other):
    def seen(kinds):
        first, second = make(kinds, one), make(kinds, other)
        return first == second, first != second, hash(first) == hash(second), repr(first)

    assert seen(OURS) == seen(THEIRS)


@given(VALUES)
def test_a_quick_copy_is_what_attrs_would_make_and_is_as_frozen(values):
    record = make(OURS, values)
    changed = quick_evolve(record, number=7)
    assert (changed, changed.cache) == (attrs.evolve(record, number=7), record.cache)
    assert record == make(OURS, values)
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        changed.number = 1
    with pytest.raises(AttributeError):
        quick_evolve(record, misspelt=1)


def test_a_record_cannot_be_changed():
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        make(OURS, (0, 0, 0, 0)).number = 1


@pytest.mark.parametrize(
    "first_use",
    [
        lambda kind: [each.name for each in attrs.fields(kind)],
        lambda kind: kind.__match_args__,
        lambda kind: str(inspect.signature(kind)).count(","),
        lambda kind: repr(copy.copy(kind(number=1, table={}, cache=2))),
        lambda kind: repr(attrs.evolve(kind(number=1, table={}, cache=2), number=3)),
        lambda kind: hasattr(kind(number=1, table={}, cache=2), "__dict__"),
        lambda kind: weakref.ref(kind(number=1, table={}, cache=2))(),
        lambda kind: type("Plain", (kind,), {})(number=1, table={}, cache=2).number,
    ],
)
@pytest.mark.parametrize("which", [0, 1], ids=["base", "child"])
def test_a_class_is_whole_however_it_is_first_used(first_use, which):
    assert first_use(classes(frozen)[which]) == first_use(THEIRS[which])


def test_an_event_can_be_unpickled_by_a_program_that_has_made_none():
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    event = Noticed("Hello.")
    said = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(event))
    assert said.decode() == f"{event}\n"


def test_threads_that_first_use_a_class_together_all_get_the_same_one():
    def define():
        @frozen
        class Point:
            x: int = 0
            y: int = attrs.field(default=0)

        return Point

    classes, start = [define() for _ in range(60)], threading.Barrier(4)

    def use(_):
        found = []
        for each in classes:
            start.wait(10)
            found.append((each(1).x, id(attrs.fields(each))))
        return found

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(use, range(4)))
    finally:
        sys.setswitchinterval(usual)
    assert results == [[(1, id(attrs.fields(each))) for each in classes]] * 4
