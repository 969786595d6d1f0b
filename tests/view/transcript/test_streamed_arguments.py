import json

from hypothesis import given
from hypothesis import strategies as st

from agentrepl.view.transcript.items import StreamedArguments

TEXT = st.text('ab"\\\n/é😀{}', max_size=30)


@given(TEXT, TEXT, st.booleans(), st.integers(1, 9))
def test_arguments_read_bit_by_bit_only_grow_and_end_up_whole(content, last, escapes, step):
    whole = {"content": "x" * 5000 + content, "nested": [{"a": last}], "last": last}
    text, streamed = json.dumps(whole, ensure_ascii=escapes), StreamedArguments()
    streamed.extend(text[:5000])
    seen = ""
    for start in range(5000, len(text), step):
        streamed.extend(text[start : start + step])
        now = streamed.so_far().get("content", seen)
        assert now.startswith(seen)
        assert whole["content"].startswith(now)
        seen = now
    assert streamed.so_far() == whole


def test_a_long_string_is_not_parsed_again(monkeypatch):
    streamed = StreamedArguments()
    streamed.extend('{"path": "a", "content": "' + "x" * 5000)
    streamed.so_far()
    monkeypatch.delattr("agentrepl.view.transcript.items.partial_arguments")
    for piece in ("\\", "n\\ud83d", "\\ude", '00\\"'):
        streamed.extend(piece)
        content = streamed.so_far()["content"]
    assert content == "x" * 5000 + '\n😀"'
