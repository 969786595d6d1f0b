import asyncio
import errno
import os
import threading

import pytest

from agentrepl.core.calls import ChangeKind, FileChange, Hunk, Status, ToolError
from tests.support.context import SPECS, until


async def edit(tools, old, new, name="a", **more):
    return await tools.call("edit", file_path=name, old_string=old, new_string=new, **more)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\nb\r\nc\n", "b", "b\nx", b"a\nb\r\nx\r\nc\n"),
        (b"a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nB\nc\nD", b"a\nB\r\nc\nD\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"\xef\xbb\xbfk=1\n", "k=1", "k=2", b"\xef\xbb\xbfk=2\n"),
        (b"# caf\xe9\nn=1\n", "n=1", "n=2", b"# caf\xe9\nn=2\n"),
        (b"caf\xe9\n", "café", "thé", b"th\xe9\n"),
        ("é".encode() * 10 + b"\xff n", "n", "→", "é".encode() * 10 + b"\xff \xe2\x86\x92"),
        (b"\xfe\xff\0a\0\r\0\n", "a", "b\nc", b"\xfe\xff\0b\0\r\0\n\0c\0\r\0\n"),
        (b"\xff\xfea\0\n\0", "a", "é", b"\xff\xfe\xe9\0\n\0"),
        ("all:\n\techo “hi”\n".encode(), "hi", "it’s", "all:\n\techo “it’s”\n".encode()),
        (b"x\ny", "x", "z", b"z\ny"),
        (b"x\n", "x", r"$$ $& \1 \g<0>", b"$$ $& \\1 \\g<0>\n"),
    ],
)
async def test_an_edit_changes_the_matched_bytes_alone(tools, before, old, new, after):
    path = await tools.put_and_read("a", before)
    assert (await edit(tools, old, new)).status is Status.SUCCEEDED
    assert path.read_bytes() == after


async def test_the_diff_that_is_previewed_is_the_one_that_is_made(tools):
    path = await tools.put_and_read("src/a", "a\r\nb\r\nc\r\n")
    tool = SPECS["edit"].parse(
        {"file_path": str(path), "old_string": "a\nb", "new_string": "a\nx\nb"}
    )
    expected = (FileChange("src/a", (Hunk(1, 1, (" a", "+x", " b", " c")),)),)
    assert ((await tool.draft(tools)).change,) == expected
    assert path.read_bytes() == b"a\r\nb\r\nc\r\n"
    assert (await tool.run(tools)).facts.changes == expected


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\n", "\ufeffb\nc\n", b"\xef\xbb\xbfb\r\nc\r\n"),
        (b"a\r\nb\nc\n", "a\nb\nx\nc\n", b"a\r\nb\nx\nc\n"),
        (b"caf\xe9\n", "thé\n", b"th\xe9\n"),
        (b"a\n", "a\r\n", b"a\r\n"),
        (b"a\n", "", b""),
    ],
)
async def test_write_keeps_the_encoding_and_line_ends(tools, before, content, after):
    path = await tools.put_and_read("a", before)
    await tools.call("write", file_path="a", content=content)
    assert path.read_bytes() == after


async def test_write_creates_folders_and_a_file_with_the_usual_mode(tools):
    result = await tools.call("write", file_path="x/y/a", content="1\n2\n")
    (change,) = result.facts.changes
    assert (change.path, change.kind, change.added) == ("x/y/a", ChangeKind.CREATED, 2)
    assert (tools.root / "x/y/a").stat().st_mode == tools.put("b").stat().st_mode
    assert (await edit(tools, "1", "3", "x/y/a")).status is Status.SUCCEEDED


async def test_a_symlink_stays_a_link_and_its_target_keeps_its_mode(tools):
    script = await tools.put_and_read("run.sh", "echo 1\n")
    script.chmod(0o755)
    os.utime(script, (1, 1))
    (tools.root / "go").symlink_to("run.sh")
    await edit(tools, "1", "2", "go")
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("echo 2\n", 0o755)
    assert script.stat().st_mtime > 1
    assert (tools.root / "go").is_symlink()
    assert sorted(os.listdir(tools.root)) == ["go", "run.sh"]


@pytest.mark.parametrize("new", ["", "much longer"])
async def test_hard_links_stay_one_file(tools, new):
    os.link(await tools.put_and_read("a", "old\n"), tools.root / "b")
    await edit(tools, "old", new)
    assert (tools.root / "b").read_text() == new + "\n"
    assert (tools.root / "b").samefile(tools.root / "a")


async def test_a_file_that_is_unread_or_changed_is_not_overwritten(tools):
    path = tools.put("a", "mine\n")
    assert (await tools.call("write", file_path="a", content="x")).error == "not read yet"
    await tools.call("read", file_path="a")
    path.write_text("mine\nmore\n")
    result = await tools.call("write", file_path="a", content="x")
    assert (result.error, "Read it again" in result.text) == ("changed since it was read", True)
    assert path.read_text() == "mine\nmore\n"


async def test_a_touch_or_our_own_edit_is_no_obstacle(tools):
    path = await tools.put_and_read("a", "1 2")
    os.utime(path, (1, 1))
    await edit(tools, "1", "3")
    await edit(tools, "2", "4")
    assert path.read_text() == "3 4"


async def test_a_subagent_must_read_for_itself(tools):
    await tools.put_and_read("a", "1")
    tools.state = tools.state.child()
    assert (await tools.call("write", file_path="a", content="2")).error == "not read yet"


@pytest.mark.parametrize("existed", [True, False])
async def test_a_change_made_after_the_preview_survives(tools, existed):
    if existed:
        await tools.put_and_read("a", "old")
    tool = SPECS["write"].parse({"file_path": "a", "content": "new"})
    draft = await tool.draft(tools)
    path = tools.put("a", "theirs")
    assert (await draft.run(tools)).error == "changed since it was read"
    assert path.read_text() == "theirs"


async def test_a_change_made_during_the_write_survives(tools, monkeypatch):
    path = await tools.put_and_read("a", "old")
    monkeypatch.setattr(os, "fsync", lambda fd: path.write_text("theirs"))
    assert (await edit(tools, "old", "new")).error == "changed since it was read"
    assert (path.read_text(), os.listdir(tools.root)) == ("theirs", ["a"])


@pytest.mark.parametrize(
    ("before", "old", "new", "error", "advice"),
    [
        (b"x\ny\nx\n", "x", "z", "2 matches", "line 1, 3"),
        (b"aaa", "aa", "b", "2 matches", "replace_all"),
        (b"a\n\tb\n", "    b", "c", "no match", "indentation: 1 tab, not 4 spaces"),
        (b"a\n", "1\ta", "c", "no match", "line numbers"),
        (b"a", "a", "a", "nothing to change", "same"),
        (b"a", "", "b", "empty old_string", "empty"),
        (b"# coding: latin-1\n\xe9 x", "x", "→", "does not fit latin_1", "'→'"),
        (b"caf\xe9 x", "x", "è", "uncertain encoding", "'è'"),
        (b"\xc3\xa9 \xff n\n", "n", "→", "uncertain encoding", "iconv"),
        (b"# coding: cp932\n\x87\x90 x", "x", "y", "would change other bytes", "command"),
        (b"a\0", "a", "b", "binary file", "command"),
    ],
)
async def test_an_edit_that_cannot_be_made_fails_in_preview(tools, before, old, new, error, advice):
    await tools.put_and_read("a", before)
    tool = SPECS["edit"].parse({"file_path": "a", "old_string": old, "new_string": new})
    with pytest.raises(ToolError, match=advice) as raised:
        await tool.draft(tools)
    assert raised.value.result.error == error


async def test_a_read_only_file_is_left_alone(tools):
    path = await tools.put_and_read("a", "old")
    path.chmod(0o444)
    assert (await edit(tools, "old", "new")).error == "read-only"
    assert path.read_text() == "old"


async def test_a_fifo_is_not_written(tools):
    os.mkfifo(tools.root / "a")
    assert (await tools.call("write", file_path="a", content="x")).error == "not a regular file"


async def test_multi_edit_makes_all_edits_in_order_or_none(tools):
    path = await tools.put_and_read("a", "a a b")
    edits = [
        {"old_string": "a", "new_string": "c", "replace_all": True},
        {"old_string": "c b", "new_string": "d"},
    ]
    last = {"old_string": "absent", "new_string": ""}
    failed = await tools.call("multi_edit", file_path="a", edits=[*edits, last])
    assert (failed.error, path.read_text()) == ("edit 3 of 3: no match", "a a b")
    await tools.call("multi_edit", file_path="a", edits=edits)
    assert path.read_text() == "c d"


@pytest.mark.parametrize("is_linked", [False, True])
async def test_a_full_disk_leaves_the_old_content(tools, monkeypatch, is_linked):
    def fail(fd):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = await tools.put_and_read("a", "old")
    if is_linked:
        os.link(path, tools.root.parent / "b")
    monkeypatch.setattr(os, "fsync", fail)
    assert (await edit(tools, "old", "longer")).error == "no space left on device"
    assert (path.read_text(), os.listdir(tools.root)) == ("old", ["a"])


async def test_a_write_that_lands_despite_a_cancel_is_reported(tools, monkeypatch):
    path = await tools.put_and_read("a", "old")
    writing, release = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda fd: (writing.set(), release.wait(30)))
    call = asyncio.create_task(edit(tools, "old", "new"))
    await until(writing.is_set)
    for _ in range(2):
        call.cancel()
        await asyncio.sleep(0)
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert (tools.interrupted.status, path.read_text()) == (Status.SUCCEEDED, "new")
    assert (await edit(tools, "new", "newer")).status is Status.SUCCEEDED


@pytest.mark.parametrize("name", ["app/[id]/a b.tsx", "-v.txt", "-"])
async def test_names_are_never_globs_or_options(tools, name):
    await tools.put_and_read(name, "old\n")
    await edit(tools, "old", "-new", name)
    assert (await tools.call("grep", pattern="-new", path=name)).text == f"{name}\n1:-new"
    assert (await tools.call("glob", pattern=name)).text == name


async def test_a_file_system_that_keeps_no_modes_can_be_edited(tools, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOTSUP, "not supported")

    path = tools.put("a", "old\n")
    await tools.call("read", file_path="a")
    monkeypatch.setattr(os, "chmod", refuse)
    assert (await edit(tools, "old", "new")).status is Status.SUCCEEDED
    assert (path.read_text(), os.listdir(path.parent)) == ("new\n", ["a"])
