import asyncio
import subprocess

import pytest

from agentrepl.tools.web.html import to_markdown
from tests.support.context import until

CODE = "```\nif a:\n    b()\n\nc\n```"
LINES = ["if a:", "    b()", "", "c"]
SOURCE = "\n".join(LINES)


@pytest.mark.parametrize(
    "html",
    [
        "<pre>" + "".join(f"<div>{line}</div>" for line in LINES),
        "<pre><code>" + "\n".join(f"<div><span>{line}</span><br></div>" for line in LINES),
        "<pre>" + "<br>".join(line.replace(" ", "&nbsp;") for line in LINES),
        "<pre>" + "\n".join(f'<span class="linenos">{n}</span>{x}' for n, x in enumerate(LINES)),
        f'<pre class="line-numbers"><button>Copy</button><code>{SOURCE}',
        f'<table><tr><td class="linenos"><pre>1\n2\n3\n4</pre><td><div><pre>{SOURCE}</pre></div>',
        "<table>\n"
        + "".join(
            f'<tr>\n <td class="blob-num"></td>\n <td>{line}</td>\n</tr>\n' for line in LINES
        ),
        f"<table><tr><td><pre>{SOURCE}</pre></table>",
    ],
    ids=range(8),
)
def test_code_keeps_its_lines_and_indentation_and_loses_its_line_numbers(html):
    assert to_markdown(html, "") == CODE


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("10<sup>6</sup> H<sub>2</sub>O 2<sup>n + 1</sup>", "10^6 H_2O 2^(n + 1)"),
        ("<table><tr><th>a<th>b<tr><td>1<td>2</table>", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
        ("<ol start=9><li>a<li>b<ul><li>c</ul></ol>", "9. a\n10. b\n    - c"),
        ("<p>a<p>b<!-- c -->", "a\n\nb"),
        ("<pre>```</pre>", "````\n```\n````"),
        ("<div>" * 2000 + "deep", "deep"),
    ],
    ids=range(6),
)
def test_a_page_reads_as_in_a_browser(html, markdown):
    assert to_markdown(html, "") == markdown


def test_a_page_that_is_only_a_script_or_a_refresh_says_so():
    app = '<title>App</title><div id="root">Loading</div><script src="a.js"></script>'
    assert "without its scripts" in to_markdown(app, "")
    assert "scripts" not in to_markdown(app + "word " * 50, "")
    moved = """<meta http-equiv="Refresh" content="0; URL='../new'">"""
    assert "on to https://a.test/new " in to_markdown(moved, "https://a.test/old/")


async def test_a_page_that_grows_out_of_proportion_is_refused_or_cancelled(
    tools, site, monkeypatch
):
    url = site.put("/", "".join(f"<p><b id={n}></p>" for n in range(5000)), "text/html")
    assert (await tools.call("web_fetch", url=url)).error == "could not convert the page"
    started, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    call = asyncio.create_task(tools.call("web_fetch", url=url))
    await until(lambda: started)
    call.cancel()
    await until(lambda: started[0].returncode == -9)
    assert (await asyncio.wait([call]))[0] and call.cancelled()
