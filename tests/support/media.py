"""Images and PDFs for tests, and a web server on loopback."""

import base64
import io
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject


def image(size=(8, 6), kind="PNG", mode="RGB", colour="red", **options):
    buffer = io.BytesIO()
    Image.new(mode, size, colour).save(buffer, kind, **options)
    return buffer.getvalue()


def opened(media):
    return Image.open(io.BytesIO(base64.b64decode(media.data)))


def pdf(pages, password=None, padding_bytes=0):
    """Each page says `Leaf N`."""
    writer, buffer = PdfWriter(), io.BytesIO()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    for number in range(1, pages + 1):
        page, content = writer.add_blank_page(200, 200), StreamObject()
        page[NameObject("/Resources")] = _pdf_object({"/Font": {"/F": font}})
        content.set_data(b"BT /F 12 Tf 20 100 Td (Leaf %d) Tj ET" % number + b" " * padding_bytes)
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="RC4-128")
    writer.write(buffer)
    return buffer.getvalue()


def _pdf_object(value):
    if isinstance(value, str):
        return NameObject(value)
    return DictionaryObject({NameObject(key): _pdf_object(each) for key, each in value.items()})


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        """Tests look at `seen` instead."""

    def do_GET(self):
        site = self.server
        site.seen.append(self)
        status, headers, body = site.pages.get(self.path, (404, {}, b"No such page"))
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
        if self.path == "/stalls":
            site.closing.wait()


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.seen, self.closing = {}, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def put(self, path, body=b"", kind="text/plain", status=200, **headers):
        data = body.encode() if isinstance(body, str) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = status, {"content-type": kind, **headers}, data
        return self.url + path

    def named(self, host, path):
        return f"http://{host}:{self.server_port}{path}"


@contextmanager
def serving(tls=None):
    with Site() as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.closing.set()
            site.shutdown()
