import random

from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.calls import Hunk
from agentrepl.core.fs.diffs import hunks, keep_line_ends, with_hunks


def patched(before, diff):
    old, new, at = before.splitlines(), [], 0
    for hunk in diff:
        new += old[at : hunk.old_start - 1]
        at = hunk.old_start - 1
        assert len(new) == hunk.new_start - 1
        for line in hunk.lines:
            if line[0] in " -":
                assert old[at] == line[1:]
                at += 1
            if line[0] in " +":
                new.append(line[1:])
    return new + old[at:]


@given(st.integers(), st.sampled_from([0, 5, 30, 600]), st.sampled_from([2, 50, 5000]))
def test_the_hunks_turn_the_old_text_into_the_new(seed, length, variety):
    chance = random.Random(seed)
    old = [f"{chance.randrange(variety)}\n" for _ in range(length)]
    new = list(old)
    for _ in range(chance.randrange(8)):
        at = chance.randint(0, len(new))
        new[at : at + chance.randrange(3)] = chance.choices([*old, "x\n"], k=chance.randrange(3))
    before, after = "".join(old), "".join(new)
    assert patched(before, hunks(before, after)) == after.splitlines()


def test_scattered_changes_in_a_big_file_stay_small():
    before = "".join(f"line {number}\n\n" for number in range(50_000))
    diff = hunks(before, before.replace("000\n", "000\nadded\n"))
    assert [(hunk.added, hunk.removed) for hunk in diff] == [(1, 0)] * 49


def test_a_changed_line_end_can_be_seen():
    assert hunks("a\r\n", "a\n") == (Hunk(1, 1, ("-a\r", "+a")),)
    assert hunks("a\r\n", "b\r\n") == (Hunk(1, 1, ("-a", "+b")),)
    assert hunks("a", "a\n") == (Hunk(1, 1, ("-a", "\\ No newline at end of file", "+a")),)


TEXT = st.lists(st.sampled_from(["a", "b", "\n", "\r\n"])).map("".join)


@given(TEXT, TEXT)
def test_keeping_line_ends_changes_nothing_else(old, new):
    new = new.replace("\r\n", "\n")
    assert keep_line_ends(old, new).replace("\r\n", "\n") == new
    assert keep_line_ends(old, old.replace("\r\n", "\n")) == old


@given(st.integers())
def test_chosen_hunks_are_applied_and_no_others(seed):
    chance = random.Random(seed)
    old = [f"{number}\n" for number in range(80)]
    new = [
        chance.choice(["", "new\n", f"{line}more\n"]) if chance.random() < 0.1 else line
        for line in old
    ]
    before, after = "".join(old), "".join(new)
    diff = hunks(before, after)
    chosen = {index for index in range(len(diff)) if chance.random() < 0.5}
    made = hunks(before, with_hunks(before, after, chosen))
    assert [hunk.lines for hunk in made] == [diff[index].lines for index in sorted(chosen)]
