import base64
import io
import json
import random
import struct
import zlib

import pytest
from PIL import Image
from pypdf import PdfReader

from agentrepl.core.calls import Progress, Status
from agentrepl.tools.files import images, pdfs
from tests.support.media import image, opened, pdf


async def read(tools, name, content, **arguments):
    tools.put(name, content)
    return await tools.call("read", file_path=name, **arguments)


@pytest.mark.parametrize(
    ("size", "kind", "mode", "sent_as", "sent_size"),
    [
        ((9000, 300), "PNG", "RGB", "png", (2000, 67)),
        ((9000, 1), "PNG", "P", "png", (2000, 1)),
        ((8, 6), "JPEG", "RGB", "jpeg", (8, 6)),
        ((8, 6), "JPEG", "CMYK", "jpeg", (8, 6)),
        ((8, 6), "WEBP", "RGB", "webp", (8, 6)),
        ((8, 6), "BMP", "RGB", "png", (8, 6)),
        ((8, 6), "TIFF", "RGBA", "png", (8, 6)),
    ],
)
async def test_an_image_is_typed_by_content_and_scaled(tools, size, kind, mode, sent_as, sent_size):
    result = await read(tools, "a.png", image(size, kind, mode))
    (media,) = result.media
    assert (result.facts.media_type, result.facts.pixels) == (f"image/{kind.lower()}", size)
    assert (media.media_type, opened(media).format.lower()) == (f"image/{sent_as}", sent_as)
    assert opened(media).size == sent_size


async def test_a_screenshot_is_found_by_a_name_with_an_ordinary_space(tools):
    tools.put("9\u202fPM.png", image())
    assert len((await tools.call("read", file_path="9 PM.png")).media) == 1


def test_a_photo_is_turned_upright_and_deep_grey_stays_grey():
    exif = Image.Exif()
    exif[0x0112] = 6
    media, facts = images.prepare_image(image(kind="JPEG", exif=exif))
    assert opened(media).size == facts.pixels == (6, 8)
    media, _ = images.prepare_image(image(kind="TIFF", mode="I;16", colour=32768))
    assert opened(media).getpixel((0, 0)) == (128, 128, 128)


def test_an_image_that_does_not_compress_is_still_small_enough():
    noise = Image.frombytes("RGB", (1100, 1100), random.Random(1).randbytes(3 * 1100 * 1100))
    noise.save(buffer := io.BytesIO(), "BMP")
    media, _ = images.prepare_image(buffer.getvalue())
    assert len(base64.b64decode(media.data)) <= images.MAX_SENT_BYTES


def claiming(side):
    data = image()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("content", "pages", "error", "advice"),
    [
        (image((300, 300))[:100], "", "not a readable image", "Convert"),
        (claiming(9500), "", "the image is too large", "smaller"),
        (claiming(60_000), "", "the image is too large", "smaller"),
        (pdf(21), "", "over 20 pages", '"1-20"'),
        (pdf(2), "3", "past the last page", "page 2"),
        (pdf(2), "2-1", "not a range of pages", '"1-5"'),
        (pdf(2), "0", "not a range of pages", '"1-5"'),
        (pdf(2, "secret"), "", "the PDF is encrypted", "unlocked"),
        (pdf(2)[:200], "", "the PDF is damaged", "again"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_cannot_be_sent_says_what_to_do(tools, content, pages, error, advice, recwarn):
    result = await read(tools, "a", content, pages=pages)
    assert (result.status, result.error, result.media) == (Status.FAILED, error, ())
    assert advice in result.text
    assert not [each for each in recwarn if "PIL" in each.filename]


@pytest.mark.parametrize("password", [None, ""])
async def test_only_the_chosen_pages_are_sent_and_never_encrypted(tools, password):
    result = await read(tools, "a.pdf", pdf(30, password), pages="2, 29-40")
    (media,) = result.media
    sent = PdfReader(io.BytesIO(base64.b64decode(media.data)))
    assert [page.extract_text() for page in sent.pages] == ["Leaf 2", "Leaf 29", "Leaf 30"]
    assert (sent.is_encrypted, media.pages, result.facts.page_count) == (False, 3, 30)
    assert "[Page 29]\nLeaf 29" in result.shown
    assert tools.progress == [Progress(done, 3, "pages") for done in range(3)]


async def test_a_page_too_large_to_send_gives_its_text(tools, monkeypatch):
    monkeypatch.setattr(pdfs, "MAX_SENT_BYTES", 100)
    assert (await read(tools, "a.pdf", pdf(2))).error == "the pages are too large"
    result = await read(tools, "a.pdf", pdf(2), pages="2")
    assert "Leaf 2" in result.text and not result.media


def notebook(*outputs, cells=1):
    cell = {"cell_type": "code", "source": ["x = 1\n", "plot(x)"], "outputs": outputs}
    return json.dumps({"cells": [cell] * cells}, indent=1)


PLOT = {"data": {"image/png": base64.b64encode(image()).decode(), "text/plain": "<Figure>"}}


async def test_a_notebook_gives_its_cells_and_can_still_be_edited(tools):
    error = {"output_type": "error", "traceback": ["\x1b[31mOops\x1b[0m"]}
    content = notebook({"text": ["hi\n"]}, PLOT, {"data": {"image/png": "AAAA"}}, error)
    result = await read(tools, "a.ipynb", content)
    assert result.shown == (
        "[Cell 1: code]\nx = 1\nplot(x)\n[Output]\nhi\n[Image 1]\n"
        "[An image that cannot be read.]\nOops"
    )
    assert len(result.media) == 1
    assert '"plot(x)"' in (await tools.call("read", file_path="a.ipynb", raw=True)).text
    edit = await tools.call("edit", file_path="a.ipynb", old_string="plot(x)", new_string="x")
    assert edit.status is Status.SUCCEEDED


async def test_a_large_notebook_comes_in_parts_and_a_broken_one_as_text(tools):
    content = notebook({"text": "y" * 50_000}, PLOT, cells=12)
    result = await read(tools, "a.ipynb", content)
    assert len(result.media) == 10 and len(result.text) < 60_000
    assert result.text.endswith("Go on with offset 11.]")
    assert (await read(tools, "a.ipynb", content, offset=11)).facts.count == 2
    assert (await read(tools, "a.ipynb", content, offset=13)).error == "past the end"
    for broken in ("<<<<<<< ours", "[]", '{"cells": [1]}'):
        assert (await read(tools, "a.ipynb", broken)).text == f"1\t{broken}"
