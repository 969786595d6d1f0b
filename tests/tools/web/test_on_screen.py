import json
from contextlib import asynccontextmanager

import pytest

from agentrepl.model.names import DEFAULT_MODEL
from tests.support.claude import claude_model
from tests.support.media import image, pdf
from tests.support.mock_api import HttpError, Reply, Use, last_blocks
from tests.support.screen import ENTER, on_screen


@pytest.fixture
def working(api, tmp_path):
    @asynccontextmanager
    async def run(*answers):
        api.add(*answers, Reply("All done."))
        model = claude_model(DEFAULT_MODEL, base_url=api.url)
        async with on_screen(model=model, folder=tmp_path, size=(130, 40)) as user:
            await user.press("go", ENTER)
            yield user

    return run


def kinds(result):
    content = result["content"]
    return "text" if isinstance(content, str) else content[-1]["type"]


async def test_images_pdfs_and_notebooks_are_rows_and_reach_the_model(working, api, tmp_path):
    files = {
        "a.png": image((9000, 300)),
        "b.pdf": pdf(3),
        "c.ipynb": json.dumps({"cells": [{"cell_type": "raw", "source": "x"}]}).encode(),
        "d.pdf": pdf(1, "secret"),
        "e.png": image()[:40],
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    async with working(Reply(*(Use("read", {"file_path": name}) for name in files))) as user:
        await user.see("All done.")
        await user.idle()
        for words in ("9000x300", "3 pages", "1 cell", "is encrypted", "not a readable image"):
            await user.see(words)
    assert list(map(kinds, last_blocks(api.requests[1]))) == ["image", "document", *["text"] * 3]


async def test_the_work_goes_on_without_an_image_that_the_api_refuses(working, tmp_path):
    (tmp_path / "a.png").write_bytes(image())
    refusal = HttpError(400, "Could not process image")
    async with working(Reply(Use("read", {"file_path": "a.png"})), refusal) as user:
        await user.see("All done.")
        await user.see("Going on without an image or PDF")


async def test_each_host_is_asked_about(working, api, site, as_if_public):
    site.put("/a", status=302, location=site.named("b.test", "/b"))
    site.put("/b", "<h1>Hello</h1>", "text/html")
    async with working(Reply(Use("web_fetch", {"url": site.named("a.test", "/a")}))) as user:
        for host in ("a.test", "b.test"):
            await user.see(f"web_fetch({host})")
            await user.see_dialog()
            await user.press("y")
        await user.see("All done.")
        await user.see("HTTP 200")
    assert last_blocks(api.requests[1])[0]["content"].endswith("# Hello")


async def test_a_private_address_in_the_url_is_asked_about_once(working, site):
    async with working(Reply(Use("web_fetch", {"url": site.url}))) as user:
        await user.see_dialog()
        await user.see("the loopback address 127.0.0.1")
        await user.press("y")
        await user.see("All done.")
        await user.see("HTTP 404")


async def test_a_name_that_leads_to_a_private_address_asks_again(working, site):
    async with working(Reply(Use("web_fetch", {"url": site.named("a.test", "/")}))) as user:
        await user.see_dialog()
        await user.press("y")
        await user.see("the loopback address 127.0.0.1")
        await user.see_dialog()
        await user.press("n")
        await user.idle()
        await user.see("not allowed")
    assert not site.seen
