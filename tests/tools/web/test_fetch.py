import asyncio
import gzip
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from agentrepl.core.calls import Progress, Status
from agentrepl.tools.web import fetch
from tests.support.context import until
from tests.support.media import image, pdf, serving

LOOPBACK = "the loopback address 127.0.0.1"
PAGE = """<html><head><title>Guide</title><style>p{}</style><script>track()</script></head>
<nav><a href="/">Home</a></nav><h2>Use</h2><p>See <a href="../api?a=1">snake_case</a>.
<img alt="logo" src="data:image/png;base64,AAAA"></p><pre>a  = 1</pre></html>"""


async def test_html_becomes_markdown_with_absolute_links(tools, site):
    result = await tools.call("web_fetch", url=site.put("/docs/a/b", PAGE, "text/html"))
    assert result.text == (
        f"# Guide\n\n## Use\n\nSee [snake_case]({site.url}/docs/api?a=1).\n![logo]()"
        "\n\n```\na  = 1\n```"
    )
    assert tools.progress[-1] == Progress(len(PAGE), len(PAGE), "bytes")
    assert (result.facts.http_status, tools.asked) == (200, [])


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ('{"a": "<b>é"}', "application/json", '{"a": "<b>é"}'),
        ("“é”".encode("cp1252"), "text/plain; charset=ISO-8859-1", "“é”"),
        ('<meta charset="shift_jis">日本'.encode("shift_jis"), "text/html", "日本"),
        ("é".encode("utf-16"), "text/plain; charset=utf-8", "é"),
        ("é", "text/plain; charset=zlib", "é"),
        ("①髙".encode("cp932"), "text/plain; charset=Windows-31J", "①髙"),
        ("①髙".encode("cp932"), "text/plain; charset=x-sjis", "①髙"),
        ("镕𠀀".encode("gb18030"), "text/plain; charset=gb2312", "镕𠀀"),
        ("똠".encode("cp949"), "text/plain; charset=ks_c_5601-1987", "똠"),
        (b"\x80", "text/plain; charset=us-ascii", "€"),
        ('<meta charset="utf-16">é', "text/plain", '<meta charset="utf-16">é'),
        ("", "text/html", "(the page has no text)"),
    ],
    ids=range(12),
)
async def test_text_is_decoded(tools, site, body, kind, text):
    assert (await tools.call("web_fetch", url=site.put("/", body, kind))).text == text


async def test_images_pdfs_and_other_bytes_are_told_by_content(tools, site):
    result = await tools.call("web_fetch", url=site.put("/", image()))
    assert result.media[0].media_type == "image/png"
    result = await tools.call("web_fetch", url=site.put("/", pdf(3)), pages="2")
    assert (result.media[0].pages, result.shown) == (1, "[Page 2]\nLeaf 2")
    assert "is binary" in (await tools.call("web_fetch", url=site.put("/", b"a\0b"))).text


async def test_the_rest_of_a_long_page_can_be_read(tools, site):
    result = await tools.call("web_fetch", url=site.put("/", "x" * 60_000 + "end"))
    assert len(result.text) < 41_000 and result.text.endswith("with offset 20.]")
    rest = await tools.call("read", file_path=result.output_file, offset=20)
    assert (result.shown + rest.shown).replace("\n", "") == "x" * 60_000 + "end"
    assert tools.state.owns(Path(result.output_file))


async def test_each_failure_names_its_cause(tools, site):
    swelling = gzip.compress(b"0" * 11_000_000, 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url, error in {
            site.url + "/none": "HTTP 404",
            site.put("/swells", swelling, content_encoding="gzip"): "over 10 MB",
            site.put("/cut", "a", content_length=9): "the response was cut short or garbled",
            site.put("/loop", status=302, location="/loop"): "too many redirects",
            site.put("/file", status=302, location="file:///a"): "bad redirect: not http or https",
            f"http://127.0.0.1:{closed.getsockname()[1]}": "connection refused",
            "http://unknown.invalid/": "no such host",
        }.items():
            result = await tools.call("web_fetch", url=url)
            assert (result.status, result.error) == (Status.FAILED, error)


async def test_a_stalled_page_can_be_stopped_and_times_out(tools, site, monkeypatch):
    url = site.put("/stalls", "a", content_length=9)
    call = asyncio.create_task(tools.call("web_fetch", url=url))
    await until(lambda: tools.progress)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    monkeypatch.setattr(fetch, "MAX_SECONDS", 0.05)
    assert (await tools.call("web_fetch", url=url)).error == "timed out after 0.05s"


async def test_a_name_is_looked_up_once_and_its_address_is_judged(tools, site, lookups):
    site.put("/a", status=301, location="/b", set_cookie="id=1")
    site.put("/b", "here")
    result = await tools.call("web_fetch", url=site.named("a.test", "/a"))
    assert result.text == f"[Redirected to {site.named('a.test', '/b')}]\nhere"
    assert (lookups, tools.asked) == (["a.test"], [(site.named("a.test", "/a"), LOOPBACK)])
    assert site.seen[1].headers["host"] == f"a.test:{site.server_port}"
    assert "cookie" not in site.seen[1].headers


async def test_a_refused_host_is_not_looked_up_nor_a_refused_port_reached(tools, site, lookups):
    tools.allows = False
    with serving() as other:
        for target in (other.named("b.test", "/"), other.url + "/"):
            result = await tools.call("web_fetch", url=site.put("/", status=302, location=target))
            assert (result.status, tools.asked.pop()[0]) == (Status.BLOCKED, target)
        assert (other.seen, lookups, tools.asked) == ([], [], [])


async def test_a_proxy_gets_the_name_but_no_private_address(tools, site, monkeypatch):
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        proxy.put("http://inside.invalid/", "by proxy")
        assert (await tools.call("web_fetch", url="http://inside.invalid/")).text == "by proxy"
        assert tools.asked == [("http://inside.invalid/", "an address that only the proxy knows")]
        assert (await tools.call("web_fetch", url=site.put("/", "direct"))).text == "direct"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_certificate_is_checked_against_the_name(tools, tmp_path, monkeypatch):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key "
        "-out cert -subj /CN=a.test -addext subjectAltName=DNS:a.test"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with serving(tls) as site:
        site.put("/", "safe")
        right = await tools.call("web_fetch", url=f"https://a.test:{site.server_port}")
        wrong = await tools.call("web_fetch", url=f"https://b.test:{site.server_port}")
    assert (right.text, wrong.error) == ("safe", "TLS: certificate verify failed")
