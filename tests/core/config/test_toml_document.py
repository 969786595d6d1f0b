import tomllib

from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.config.toml_document import statement_ends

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
