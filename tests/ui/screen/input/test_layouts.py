"""Keys on a layout in another script, as kitty's protocol reports them."""

from agentrepl.model.scripted import Reply, Use
from tests.support.screen import ENTER, ESC, on_screen

PLACES = dict(zip("нетсплош", "ytncgkji", strict=True))
WRITE = Use("write", {"file_path": "a.txt", "content": "a\n"})


def key(letter):
    return f"\x1b[{ord(letter)}::{ord(PLACES[letter])};;{ord(letter)}u"


EN, YE, TE, ES, PE, EL, _, SHA = map(key, PLACES)


async def test_control_goes_by_the_place_of_a_key_and_never_types():
    async with on_screen() as user:
        await user.press("draft", "\x1b[1089;5u!")
        assert user.tab.draft.buffer.text == "draft!"
        await user.press("\x1b[1089::99;5u")
        assert user.tab.draft.is_empty
        await user.press("draft", "\x1b[99::105;5u")  # Dvorak has its own place for c
        assert user.tab.draft.is_empty


async def test_letters_browse_by_their_place_and_are_typed_as_they_are():
    async with on_screen(model=[Reply("Answer.")]) as user:
        await user.press("\x1b[?0ufirst", ENTER)
        await user.idle()
        await user.press(ESC)
        assert "\x1b[=29u" in "".join(user.written)
        await user.press(PE, PE)
        assert user.tab.viewport.cursor.text == "first"
        await user.press(SHA + EN + "\x1b[47:63;2;63u")
        assert user.tab.draft.buffer.text == "\u043d?"
        assert "\x1b[=5u" in "".join(user.written)


async def test_a_letter_answers_the_dialog_and_a_word_goes_to_the_draft(tmp_path):
    async with on_screen(model=[Reply(calls=[WRITE]), Reply("Done.")], folder=tmp_path) as user:
        await user.press("go", ENTER)
        await user.see_dialog()
        await user.press(EN + YE + TE)
        assert user.tab.draft.buffer.text == "нет"
        await user.press("\t")
        await user.see_dialog()
        await user.press(EN)
        await user.see("Done.")
        assert (tmp_path / "a.txt").exists()
