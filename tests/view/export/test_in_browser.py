"""The HTML export in headless Chromium."""

import shutil
from contextlib import asynccontextmanager

import pytest

from agentrepl.core.events import PromptSent
from tests.support.stories import edited, numbered, one_by_one, ran, read, response, said
from tests.view.export.documents import everywhere, exported

playwright = pytest.importorskip("playwright.async_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
STORY = [
    PromptSent("why?"),
    *one_by_one([read(f"{name}.py", f"import {name}\n") for name in "abcd"]),
    said("Found it."),
    *response(edited("a.py", "return wait(one)", "return wait(two)")),
    *response(ran("pytest", "\x1b[31mFAILED\x1b[0m\n" + numbered("line", 200), exit_code=1)),
    said("Done."),
]


@pytest.fixture
def opened(tmp_path):
    @asynccontextmanager
    async def opened(events, **options):
        """Fails if the page makes a request, raises, or breaks its own policy."""
        file = tmp_path / "page.html"
        file.write_text(exported(events, "html"), encoding="utf-8")
        async with playwright.async_playwright() as driver:
            browser = await driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
            page, seen = await browser.new_page(offline=True, **options), []
            page.on("request", lambda request: seen.append(request.url))
            for kind in ("console", "pageerror"):
                page.on(kind, lambda what: seen.append(str(what)))
            await page.goto(file.as_uri())
            yield page
            await browser.close()
        assert seen == [file.as_uri()]

    return opened


async def press(page, *keys):
    """The words under the cursor afterwards."""
    for key in keys:
        await page.keyboard.press(key)
    return " ".join((await page.locator(":focus").inner_text()).split())


async def css(locator, name):
    return await locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)


async def test_keys_move_fold_and_scroll_through_what_is_tall(opened):
    async with opened(STORY) as page:
        assert await press(page, "j") == "why?"
        assert await press(page, "k", "j") == "4 calls"
        assert await press(page, "j", "j") == "✓ Read File b.py 1 line"
        code = page.get_by_text("import b")
        await expect(code).to_be_hidden()
        await press(page, "Enter")
        await expect(code).to_be_visible()
        assert await press(page, "k", "k", "Enter", "j") == "Found it."
        assert (await press(page, "j", "j")).startswith("✗ $ pytest exit 1 … 196 more lines")
        assert await press(page, "Enter", "j") == "✗ $ pytest exit 1"
        assert await page.evaluate("scrollY") > 0
        assert await press(page, *"j" * 25) == "Done."


async def test_keys_go_on_from_where_the_reader_has_scrolled_in_a_long_page(opened):
    async with opened([said(f"Step {number}") for number in range(400)]) as page:
        assert await press(page, *"j" * 45) == "Step 44"
        await page.get_by_text("Step 300").evaluate("node => node.scrollIntoView()")
        start = int((await press(page, "j")).split()[1])
        assert start in (299, 300)
        assert await press(page, *"k" * 25) == f"Step {start - 25}"
        await expect(page.locator(":focus")).to_be_in_viewport()


async def test_rows_fold_on_a_phone_with_scripts_off(opened):
    story = [*STORY, *response(ran("echo " + "long" * 90, "wide" * 90)), said("w" * 300)]
    phone = {"width": 360, "height": 700}
    async with opened(story, java_script_enabled=False, viewport=phone) as page:
        await expect(page.get_by_text("Found it.")).to_be_visible()
        await expect(page.locator("#keys")).to_be_hidden()
        await page.get_by_text("c.py").click()
        await expect(page.get_by_text("import c")).to_be_visible()
        await page.get_by_text("echo").first.click()
        assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_colours_follow_the_readers_scheme(opened):
    async with opened(STORY) as page:
        for scheme, background, word, keyword, red in (
            ("light", "255, 255, 255", "166, 235, 181", "117, 52, 196", "184, 29, 40"),
            ("dark", "20, 22, 27", "34, 99, 58", "211, 166, 255", "255, 139, 139"),
        ):
            await page.emulate_media(color_scheme=scheme)
            assert background in await css(page.locator("body"), "backgroundColor")
            assert word in await css(page.get_by_text("two", exact=True).first, "backgroundColor")
            assert keyword in await css(page.get_by_text("return", exact=True).first, "color")
            assert red in await css(page.get_by_text("FAILED", exact=True), "color")


async def test_hostile_text_stays_text(opened):
    script = "</title></pre></details><script>document.title='ran'</script><img src=x.png>"
    text = f"{script} ![i](y.png) [j](javascript:void(0)) [mail](mailto:a@a.test)"
    async with opened(everywhere(text)) as page:
        assert (await page.title()).startswith("</title></pre>")
        assert await page.locator("img, main script").count() == 0
        links = await page.eval_on_selector_all("a", "all => all.map(a => a.href)")
        assert set(links) == {"mailto:a@a.test"}
        assert script in await page.locator(".answer").first.inner_text()
