from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.core.fs import ignore_rules
from agentrepl.core.fs.ignore_rules import Ignores

PIECES = [*"ab/*?! \\", "**", "[ab]", "[[:alpha:]]", "a" * 41]
LINES = st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), max_size=5)
PATHS = ["a", "b", "ab", "a b", "a ", "!a", "*", "a/b", "b/a/ab", "a" * 41, f"{'a' * 41}b/a"]


@settings(max_examples=300)
@given(LINES)
def test_the_last_line_that_matches_decides_although_few_are_compiled(tmp_path, lines):
    (tmp_path / ".ignore").write_text("\n".join(lines))
    ignores = Ignores().entering(str(tmp_path), [".ignore"])
    rules = [rule for line in reversed(lines) if (rule := ignore_rules._rule(line))]
    for path in PATHS:
        name = path.rpartition("/")[2]
        verdicts = (r.hides for r in rules if r.pattern.fullmatch(path if r.is_anchored else name))
        assert ignores.hides(f"{tmp_path}/{path}", name, True) == next(verdicts, False)
