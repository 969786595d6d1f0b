"""Makes one GET request, to addresses that were already judged. It is imported on first use."""

import os
import ssl
from collections.abc import Callable, Sequence
from contextlib import aclosing

import httpx2
from attrs import evolve

from agentrepl import __version__
from agentrepl.core.addresses import Address, Url
from agentrepl.core.calls import Progress, ToolError
from agentrepl.core.frozen import frozen

MAX_BYTES = 10_000_000
_CONNECT_SECONDS = 8.0
_PROGRESS_BYTES = 32_000
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "user-agent": f"agentrepl/{__version__}",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip, deflate",
}


@frozen
class Download:
    status: int
    media_type: str = ""
    charset: str = ""
    body: bytes = b""
    location: str = ""  # of a redirect


def new_transport(proxy: str | None) -> httpx2.AsyncHTTPTransport:
    """Make a transport, which unlike a client knows no cookies, `.netrc` or redirects.

    It blocks.
    """
    try:
        return httpx2.AsyncHTTPTransport(proxy=proxy)
    except (ValueError, ImportError, OSError, httpx2.InvalidURL) as error:
        raise ToolError(
            "The proxy or the certificates that the environment names cannot be used. "
            "The user should check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE.",
            "unusable proxy or certificates",
        ) from error


async def download(
    transport: httpx2.AsyncHTTPTransport,
    url: Url,
    addresses: Sequence[Address],
    report: Callable[[Progress], None],
) -> Download:
    """Get a URL from the first address that connects. Raises `ToolError`.

    With no `addresses`, the name goes to the transport's proxy.
    """
    *others, last = [str(each) for each in addresses] or [url.host]
    try:
        async with transport:
            for host in others:
                try:
                    return await _get(transport, url, host, report)
                except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                    if _cause(error).startswith("TLS"):
                        raise
            return await _get(transport, url, last, report)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        cause = _cause(error)
        message = f"Could not fetch {url}: {cause}. Check the URL, or try again later."
        raise ToolError(message, cause) from error


async def _get(
    transport: httpx2.AsyncHTTPTransport, url: Url, host: str, report: Callable[[Progress], None]
) -> Download:
    request = httpx2.Request(
        "GET",
        str(evolve(url, host=host)),
        headers={"host": url.authority, **_HEADERS},
        # The certificate is checked against the name, though the connection is to an address.
        extensions={"sni_hostname": url.host.rstrip("."), "timeout": {"connect": _CONNECT_SECONDS}},
    )
    async with aclosing(await transport.handle_async_request(request)) as response:
        headers, body, reported = response.headers, bytearray(), 0
        if response.status_code in _REDIRECTS and headers.get("location"):
            return Download(response.status_code, location=headers["location"])
        length = headers.get("content-length", "")
        total = int(length) if length.isdecimal() and "content-encoding" not in headers else None
        async for chunk in response.aiter_bytes():
            body += chunk
            if max(len(body), total or 0) > MAX_BYTES:
                raise ToolError(
                    f"{url} is over {MAX_BYTES:,} bytes. If you need it, download it with bash.",
                    f"over {MAX_BYTES // 1_000_000} MB",
                )
            if not reported or len(body) - reported >= _PROGRESS_BYTES:
                report(Progress(reported := len(body), total, "bytes"))
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()[:100]
        return Download(response.status_code, kind, response.charset_encoding or "", bytes(body))


def _cause(error: BaseException) -> str:
    inner: BaseException | None = error
    while inner is not None:
        if isinstance(inner, ssl.SSLError) and inner.reason:
            return f"TLS: {inner.reason.replace('_', ' ').lower()}"
        if isinstance(inner, OSError) and inner.errno and not isinstance(inner, ssl.SSLError):
            return os.strerror(inner.errno).lower()
        inner = inner.__cause__ or inner.__context__
    if isinstance(error, httpx2.ProxyError):
        return "the proxy refused"
    if isinstance(error, httpx2.ConnectTimeout | httpx2.ConnectError):
        return "could not connect"
    return "the response was cut short or garbled"
