"""Our lookup finds what prompt_toolkit's own would."""

import pytest
from prompt_toolkit.application import Application
from prompt_toolkit.application.current import set_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.input import DummyInput
from prompt_toolkit.key_binding import KeyBindings, merge_key_bindings
from prompt_toolkit.key_binding.defaults import load_key_bindings
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, FormattedTextControl, Layout, Window
from prompt_toolkit.output import DummyOutput

from agentrepl.ui.screen.input.keys import Keymap


def active(bindings):
    return [(each.keys, each.handler.__qualname__) for each in bindings if each.filter()]


@pytest.mark.parametrize("state", ["no buffer", "emacs", "selecting", "vi insert", "vi normal"])
def test_each_key_has_the_usual_bindings_in_the_usual_order(state):
    own, buffer = KeyBindings(), Buffer(document=Document("text", 2))
    for keys in (["c-a"], [Keys.Any], ["g", "g"]):
        own.add(*keys)(lambda _: None)
    control = FormattedTextControl() if state == "no buffer" else BufferControl(buffer)
    app = Application(Layout(Window(control)), input=DummyInput(), output=DummyOutput())
    if has_vi := state.startswith("vi"):
        app.editing_mode = EditingMode.VI
    if state == "selecting":
        buffer.start_selection()
        buffer.selection_state.enter_shift_mode()
    usual, ours = merge_key_bindings([load_key_bindings(), own]), Keymap(own, has_vi=has_vi)
    with set_app(app):
        if state == "vi normal":
            app.vi_state.input_mode = InputMode.NAVIGATION
        for keys in {each.keys[:2] for each in usual.bindings} | {("g",), ("é",)}:
            for lookup in ("get_bindings_for_keys", "get_bindings_starting_with_keys"):
                assert active(getattr(ours, lookup)(keys)) == active(getattr(usual, lookup)(keys))
