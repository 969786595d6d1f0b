import tomllib
from pathlib import Path

from hypothesis import assume, given
from hypothesis import strategies as st

from agentrepl.core.config.schema import SettingError
from agentrepl.core.config.toml_document import Document, statement_ends

INSIDE = st.lists(st.sampled_from([*"a#=,\n'\"[]{", "\\\\", '\\"', "." * 30, "[" * 30]), max_size=5)
QUOTES = st.sampled_from(['"', "'", '"""', "'''"])


def is_one_string(text):
    try:
        return list(map(type, tomllib.loads(f"a = [{text}]")["a"])) == [str]
    except tomllib.TOMLDecodeError:
        return False


STRINGS = st.builds(lambda quote, inside: quote + "".join(inside) + quote, QUOTES, INSIDE)
SHAPES = st.sampled_from(["[{}]", "[\n{}, # it's [\n1.5,\n]", '{{a.b = [{}]}} # "'])


@given(st.lists(st.tuples(SHAPES, STRINGS.filter(is_one_string)), max_size=4))
def test_nothing_in_a_string_or_a_comment_ends_a_statement_or_counts_as_nesting(values):
    lines = [f"k{n} = {shape.format(text)}\n" for n, (shape, text) in enumerate(values)]
    *ends, _ = statement_ends("".join(lines))
    assert ends == [len("".join(lines[:count])) for count in range(1, len(lines) + 1)]


NAMES = st.sampled_from(["a", "b", "ab", "c d"])
KEYS = st.lists(NAMES, min_size=1, max_size=3).map(tuple)
FORMS = st.sampled_from(["[{}]", " [[{}]]", "{} = 'a b'", "{} = {{a = 1}} # ab", "# {}"])


def values_of(lines):
    try:
        return tomllib.loads("".join(lines))
    except tomllib.TOMLDecodeError:
        return None


@given(st.lists(st.tuples(FORMS, KEYS), max_size=12))
def test_a_mistake_is_placed_on_the_line_with_which_its_key_starts_to_exist(statements):
    lines = []
    for form, key in statements:
        line = form.format(".".join(map(repr, key))) + "\n"
        lines += [line] if values_of([*lines, line]) is not None else []
    assume(lines)
    stages = [
        Document(Path("f"), "".join(lines[:count]), values_of(lines[:count]), b"")
        for count in range(len(lines) + 1)
    ]
    for key in keys_in(stages[-1].values):
        first = next(count for count, stage in enumerate(stages) if stage.has(key))
        assert str(stages[-1].place(SettingError(key, "wrong"))).startswith(f"f, line {first}:")


def keys_in(values):
    for name, value in values.items() if isinstance(values, dict) else ():
        yield (name,)
        yield from ((name, *below) for below in keys_in(value))
