"""Files that are not UTF-8 are read as their authors meant, and never get a second encoding."""

import subprocess
import sys

import pytest

from agentrepl.core.calls import Status

TEXTS = [
    ("shift_jis", "設定を読み込む", "日本語"),
    ("shift_jis", "日本語のコメントです", "追加"),
    (
        "shift_jis",
        "これは設定ファイルを読み込むためのプログラムです。値を変更してください。",
        "追加",
    ),
    ("euc_jp", "これは設定ファイルを読み込むためのプログラムです。", "追加"),
    ("gbk", "这是一个用于读取配置文件的程序，请修改下面的值", "新增"),
    ("big5", "這是一個用於讀取設定檔的程式，請修改下面的值", "新增"),
    ("euc_kr", "이것은 설정 파일을 읽는 프로그램입니다", "추가"),
    ("cp1251", "Привет, это комментарий к программе на русском языке", "Щука"),
    ("koi8_r", "Привет, это комментарий к программе на русском языке", "Щука"),
    ("cp1250", "Zażółć gęślą jaźń, to jest przykład polskiego tekstu", "Łódź"),
    ("cp1252", "Le cœur a ses raisons. Voilà déjà l'été, où les élèves préfèrent être là.", "ï"),
    ("cp1252", "José;Málaga;Iñigo;Córdoba", "à"),
    ("cp1252", "It’s a “quoted” word – and the rest is plain English.", "€"),
    ("latin_1", "Copyright © 2001 Acme", "é"),
    ("latin_1", "Größe der Übersicht ändern, für später", "Ä"),
    ("latin_1", "at 20 °C", "µ"),
    ("latin_1", "20 °C, " * 12, "µ"),
]


async def edit(tools, old, new):
    return await tools.call("edit", file_path="a.py", old_string=old, new_string=new)


@pytest.mark.parametrize("padding", ["", "pass\n" * 1500], ids=["short", "long"])
@pytest.mark.parametrize(("codec", "comment", "added"), TEXTS, ids=[each[0] for each in TEXTS])
async def test_text_lands_in_the_files_encoding_or_is_refused(
    tools, codec, comment, added, padding
):
    text = f"{padding}# {comment}\nx = 1\n"
    path = tools.put("a.py", text.encode(codec))
    assert (await tools.call("read", file_path="a.py")).output == text
    assert (await edit(tools, "x = 1", "x = 2")).status is Status.SUCCEEDED
    result = await edit(tools, "x = 2", f"x = 2  # {added}")
    assert result.error in ("", "uncertain encoding")
    line = "x = 2" if result.error else f"x = 2  # {added}"
    assert path.read_bytes() == text.replace("x = 1", line).encode(codec)


@pytest.mark.parametrize(
    ("codec", "comment", "added"),
    [TEXTS[2], TEXTS[7], ("iso8859_15", "-*- coding: iso-8859-15 -*-\n# é", "€")],
)
async def test_a_clear_or_declared_encoding_takes_new_characters(tools, codec, comment, added):
    path = await tools.put_and_read("a.py", f"# {comment}\nx = 1\n".encode(codec))
    await edit(tools, "x = 1", f"# {added}")
    assert path.read_bytes() == f"# {comment}\n# {added}\n".encode(codec)


@pytest.mark.parametrize("comment", ["表", "設定", "変数", "初期化", "テスト", "値を返す", "ﾃｽﾄ"])
async def test_a_few_japanese_characters_never_get_utf_8_beside_them(tools, comment):
    before = f"# {comment}\nx = 1\n".encode("shift_jis")
    path = await tools.put_and_read("a.py", before)
    await edit(tools, "x = 1", "x = 1  # 追加")
    assert path.read_bytes() in (before, before[:-1] + "  # 追加\n".encode("shift_jis"))


def test_unicode_needs_no_guess_and_so_no_import():
    program = """
import sys
from agentrepl.core.fs import encodings
from agentrepl.tools import registry
for codec in ("utf-8", "utf-8-sig", "utf-16"):
    assert encodings.detect("café".encode(codec))
print("charset_normalizer" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"
