"""`x` on rows and in `/context`, and the cache in `/cost`, on the screen."""

import re

from agentrepl.model.scripted import Reply, Use
from tests.support.screen import ENTER, ESC, on_screen


async def test_x_leaves_out_a_row_a_selection_or_a_stack_and_works_in_the_list(tmp_path):
    for size, name in enumerate("abcd", 1):
        (tmp_path / f"{name}.txt").write_text("a line\n" * 100 * size)
    reads = [Use("read", {"file_path": f"{name}.txt"}) for name in "abcd"]
    async with on_screen(model=[Reply(calls=reads), Reply("Read.")], folder=tmp_path) as user:

        def marked():
            lines = (line for line in user.lines if "not in context" in line)
            return "".join(re.search(r"(\w)\.txt", line)[1] for line in lines)

        def sent():
            return "".join(
                n
                for n, id_ in zip("abcd", user.tab.transcript.rows, strict=True)
                if user.agent.history.is_sent(id_)
            )

        user.send("go" + ENTER)
        await user.see("Read.")
        await user.idle()
        await user.press(ESC, "x")
        assert (marked(), sent()) == ("d", "abc")
        await user.press("x", "k", "v", "k", "x")
        assert (marked(), sent()) == ("bc", "ad")
        await user.press("k", "k", "x")
        assert (marked(), "Left 2 results out" in user.text) == ("abcd", True)
        await user.press("x")
        assert (marked(), sent()) == ("", "abcd")
        await user.press("G", "x")
        assert "There is no result here" in user.text

        user.send(":context" + ENTER)
        await user.see("largest results")
        assert "d.txt" in user.at_cursor
        before = user.lines[1]
        await user.press("x", "j", "j", "v", "j", "x")
        assert (marked(), sent()) == ("dba", "c")
        assert user.lines[1] != before
        await user.press("x", "q")
        assert marked() == "bd"


async def test_the_footers_count_follows_x_at_once(tmp_path):
    (tmp_path / "a.txt").write_text("a line\n" * 1500)
    script = [Reply(calls=[Use("read", {"file_path": "a.txt"})]), Reply("Read.")]
    async with on_screen(model=script, folder=tmp_path) as user:
        user.send("go" + ENTER)
        await user.see("Read.")
        await user.idle()
        await user.press(ESC, "x")
        without = user.tab.activity.context_tokens
        assert without == user.agent.context.report().tokens
        await user.press("x")
        assert without < user.tab.activity.context_tokens == user.agent.context.report().tokens
