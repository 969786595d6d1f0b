"""Any text is refused as a rule, or is one that can be applied and means what it says."""

import shlex

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from agentrepl.core.decision import Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.rules import BadRule, parse_rule
from tests.support.judging import judge, make_project, policy_for

PIECES = [*"azAß./~*?[]!^-#\\ \t\n\r\0\xa0\u0301'\"$(){},:=&|", "**", "[:alpha:]", "src", "\\\n"]
PATTERNS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
NAMES = st.lists(st.sampled_from([p for p in PIECES if p not in "/\0"]), min_size=1, max_size=4)
NAMES = NAMES.map("".join).filter(lambda name: name not in (".", ".."))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("rules"))


def is_rule(text):
    try:
        parse_rule(text)
    except BadRule:
        return False
    return True


def writing(root, path, **rules):
    decision = policy_for(root, **rules).judge(Effects(writes=(path,)), tool="write")
    assert "could not be judged" not in decision.reason
    return decision


@pytest.mark.filterwarnings("error")
@given(st.sampled_from(["edit", "bash", "web_fetch", "*", "e*"]), PATTERNS, NAMES)
@example("edit", "?", "ß")
@example("edit", "[!a]", "A")
@example("bash", "'[a]'", "a")
def test_a_rule_that_is_taken_can_be_applied_and_denies_all_that_it_would_allow(
    root, tool, pattern, name
):
    assume(is_rule(rule := f"{tool}({pattern})"))
    for path in (root / name, root / "src" / name):
        allowed, denied = (writing(root, path, **{kind: [rule]}) for kind in ("allow", "deny"))
        assert allowed.verdict is not Verdict.ALLOW or denied.verdict is Verdict.DENY
    allowed, denied = (judge(root, pattern, **{kind: [rule]}) for kind in ("allow", "deny"))
    assert allowed.rule != rule or denied.verdict is Verdict.DENY


@given(st.lists(NAMES, min_size=1, max_size=2), st.booleans())
def test_the_rule_offered_for_a_path_covers_it_and_not_its_neighbour(root, names, is_inside):
    folder = root if is_inside else root.parent / "app2"
    path, neighbour = folder.joinpath(*names), folder.joinpath(f"{names[0]}x", *names[1:])
    assume(rules := writing(root, path).proposals)
    assert writing(root, path, allow=rules).verdict is Verdict.ALLOW
    assert writing(root, path, deny=rules).verdict is Verdict.DENY
    assert writing(root, neighbour, allow=rules).verdict is Verdict.ASK


@given(st.lists(NAMES, min_size=1, max_size=3))
def test_the_rule_offered_for_a_command_covers_it_and_no_longer_one(root, words):
    command = shlex.join(["frob", *words])
    assume(rules := judge(root, command).proposals)
    assert judge(root, command, allow=rules).verdict is Verdict.ALLOW
    assert judge(root, command, "bypass", deny=rules).verdict is Verdict.DENY
    assert judge(root, f"{command} more", allow=rules).verdict is Verdict.ASK
