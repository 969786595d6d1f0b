"""What `@` attaches, and what `!` runs."""

import asyncio

from PIL import Image

from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.model.scripted import Reply, Use
from tests.support.agent_rig import tool
from tests.support.screen import CTRL_C, ENTER, on_screen, paste
from tests.ui.screen.prompt.test_drafting import say
from tests.ui.screen.prompt.test_prompt import Listener, draft, send


async def test_a_file_a_range_and_a_folder_are_attached_and_other_names_stay_text(tmp_path):
    (tmp_path / "my docs").mkdir()
    (tmp_path / "my docs/n.txt").write_text("one\ntwo\nthree\n")
    (tmp_path / "a.py").write_text("n = 1\n")
    edit = Use("edit", {"file_path": "a.py", "old_string": "1", "new_string": "2"})
    model = Listener(Reply(calls=[edit]))
    prompt = 'See @a.py, @"my docs/n.txt":2-3 and @"my docs/". me@a.py @property'
    async with on_screen(model=model, folder=tmp_path, mode=Mode.EDITS) as user:
        await say(user, prompt)
        assert model.heard[0] == [
            "[Attached: a.py (1 line)]\n1\tn = 1",
            "[Attached: my docs/n.txt (lines 2-3)]\n2\ttwo\n3\tthree",
            "[Attached: my docs/ (1 entry)]\nn.txt",
            prompt,
        ]
        assert "+ my docs/n.txt (lines 2-3)" in user.text
        assert (tmp_path / "a.py").read_text() == "n = 2\n"


async def test_what_cannot_be_attached_is_named_and_the_prompt_still_goes(tmp_path):
    for name in (".env", "a.py", "broken.png"):
        (tmp_path / name).write_bytes(b"\x89PNG\r\n\x1a\n\0" if "png" in name else b"x\n")
    (tmp_path / "link").symlink_to(".env")
    model, prompt = Listener(), "@link @a.py:9 @broken.png @" + "n" * 300
    async with on_screen(model=model, folder=tmp_path) as user:
        await say(user, prompt)
        assert model.heard == [[prompt]]
        for words in (".env: a rule covers it, or", "a.py: past the end", "broken.png: not a"):
            assert f"Not attached: {words}" in user.text


async def test_a_dropped_image_is_a_chip_and_is_attached(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a b.png")
    (project := tmp_path / "project").mkdir()
    kinds = []

    def model(messages):
        kinds.extend(block.label for block in messages[-1].blocks)
        return Reply("Black.")

    async with on_screen(model=model, folder=project) as user:
        await user.press("x", paste(f"{tmp_path}/a\\ b.png"))
        assert "❯ x [image a b.png]" in user.lines
        await user.press(ENTER)
        await user.idle()
        assert kinds == ["text", "image", "text"]


async def test_a_command_runs_unasked_even_in_plan_mode_and_the_model_hears_later(tmp_path):
    model = Listener()
    async with on_screen(model=model, folder=tmp_path, mode=Mode.PLAN, tools=[]) as user:
        await say(user, "!")
        assert "Type a command after the !" in user.text
        await say(user, "echo $((6 * 7)) | tee made; exit 3")
        (row,) = user.tab.transcript.rows.values()
        assert [change.path for change in row.call.facts.changes] == ["made"]
        assert (row.call.facts.exit_code, model.heard, user.tab.dialog.box) == (3, [], None)
        assert "you · exit 3" in user.text
        await say(user, "why?")
        assert "<output>\n42\n[Exit code 3]\n" in model.heard[0][-2]


async def test_a_command_is_not_sandboxed_in_auto_mode(tmp_path):
    (project := tmp_path / "project").mkdir()
    async with on_screen(folder=project, mode=Mode.AUTO) as user:
        await say(user, "!touch ../outside")
        (row,) = user.tab.transcript.rows.values()
        assert (row.call.permit.is_sandboxed, (tmp_path / "outside").exists()) == (False, True)


async def test_a_command_shows_its_output_as_it_comes_and_ctrl_c_stops_it(tmp_path):
    async with on_screen(folder=tmp_path) as user:
        await send(user, "!echo $((6 * 7))x; sleep 60")
        await user.see("42x")
        await user.press(CTRL_C)
        await user.idle()
        (row,) = user.tab.transcript.rows.values()
        assert (row.call.status, draft(user)) == (Status.CANCELLED, "")


async def test_while_the_agent_works_a_command_waits_for_the_next_step(tmp_path):
    release, model = asyncio.Event(), Listener(Reply(calls=[Use("wait")]))
    tools = [tool("wait", lambda _: release.wait())]
    async with on_screen(model=model, folder=tmp_path, tools=tools) as user:
        await send(user, "first")
        await user.see("Wait")
        await send(user, "!echo ran")
        await send(user, "second")
        assert "queued: !echo ran" in user.text
        release.set()
        await user.idle()
        told, prompt = model.heard[1]
        assert ("<output>\nran\n" in told, prompt) == (True, "second")
