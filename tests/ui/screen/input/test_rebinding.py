import pytest

from agentrepl.core.config.schema import SettingError
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.input.rebinding import rebind


def keys(**presses):
    return [Key(name, tuple(each.split()), name, print) for name, each in presses.items()]


TABLE = {
    Scope.ANYWHERE: keys(interrupt="ctrl-c", page_up="pageup", open_dialog="tab"),
    Scope.PROMPT: keys(browse="esc", new_line="alt-enter", quit="ctrl-d"),
    Scope.BROWSE: keys(next_item="j down", first="gg", last="G", half_down="ctrl-d"),
    Scope.DIALOG: keys(allow="y ctrl-enter", refuse="n esc"),
}


def changes(**settings):
    after = rebind(TABLE, settings)
    return {
        new.name: " ".join(new.presses)
        for scope in TABLE
        for old, new in zip(TABLE[scope], after[scope], strict=True)
        if old != new
    }


def test_a_press_is_taken_from_the_action_that_had_it_in_that_scope():
    assert changes(browse={"last": ["j", "ctrl-d"]}) == {
        "last": "j ctrl-d",
        "next_item": "down",
        "half_down": "",
    }


def test_a_prefix_is_taken_either_way_round():
    assert changes(browse={"last": ["g"]}) == {"last": "g", "first": ""}
    assert changes(browse={"last": ["jj"]}) == {"last": "jj", "next_item": "down"}


def test_an_empty_list_unbinds_and_esc_is_not_the_start_of_alt():
    assert changes(prompt={"quit": [], "new_line": ["alt-j"]}) == {"quit": "", "new_line": "alt-j"}


def test_a_key_for_anywhere_is_taken_from_every_scope():
    expected = {"page_up": "ctrl-d", "quit": "", "half_down": ""}
    assert changes(anywhere={"page_up": ["ctrl-d"]}) == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"brows": {}}, "keys.brows: no such scope. Did you mean browse?"),
        ({"dialog": {"allow": ["enter"]}}, "no setting changes the dialog"),
        ({"anywhere": {"open_dialog": []}}, "no setting changes the dialog"),
        ({"anywhere": {"interrupt": ["ctrl-enter"]}}, "belongs to the dialog"),
        ({"browse": {"last": ["tab"]}}, "belongs to the dialog"),
        ({"browse": {"next": ["j"]}}, "no such action. Did you mean next_item?"),
        ({"browse": {"last": ["dwon"]}}, "not a key. Did you mean down?"),
        ({"browse": {"last": ["Ctrl+N"]}}, "Did you mean ctrl-n?"),
        ({"browse": {"last": ["ctrl-1"]}}, "not a key"),
        ({"browse": {"last": ["5"]}}, "begins a count"),
        ({"browse": {"last": ["alt-j"]}}, "reads as Esc"),
        ({"anywhere": {"page_up": ["yy"]}}, "could then not be typed"),
        ({"prompt": {"quit": ["q"]}}, "could then not be typed"),
        ({"browse": {"last": ["x"], "first": ["xx"]}}, "that you gave to last"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, words):
    with pytest.raises(SettingError) as caught:
        rebind(TABLE, settings)
    assert words in str(caught.value)
