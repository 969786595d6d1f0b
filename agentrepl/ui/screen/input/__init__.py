"""This package turns what the terminal sends into actions.

`keyboard` decodes bytes into key presses. `focus` says which scope gets them, and that scope's
`keys.Key` runs its action. Start with `keys`, then `key_table`, which gathers every key.

- `rebinding` applies the user's `[keys.*]` settings, and `key_router` holds keys during loading.
- `tab_keys` has the keys that move between tabs.
- `mouse` parses mouse reports and tracks a drag, and `pointer` acts on them.
- `editing` draws text that is being typed, and `line` is the one-line input for `:` and `/`.

Bindings, hints and help all come from the one table. The name of a key that has a description is
public, since settings use it. No setting changes the dialog's keys, and an unknown escape sequence
must never be read as Esc and letters.
"""
