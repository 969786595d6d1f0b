import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.frozen import frozen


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


def test_a_record_cannot_be_changed():
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        make(OURS, (0, 0, 0, 0)).number = 1
