"""Makes this process see one folder as macOS would: any spelling of a name finds its file."""

import os
import unicodedata

_TAKE_A_PATH = ("stat", "lstat", "open", "listdir", "scandir", "unlink", "mkdir", "rmdir", "chmod")


def ignore_case(monkeypatch, root):
    """Child processes, and the built-in `open`, still see the real file system."""
    listdir, rename, top = os.listdir, os.rename, f"{root}/"

    def key(name):
        return unicodedata.normalize("NFD", name).casefold()

    def real(path):
        if not (isinstance(path, str | os.PathLike) and str(path).startswith(top)):
            return path
        place = str(root)
        for name in str(path).removeprefix(top).split("/"):
            try:
                names = listdir(place)
            except OSError:
                names = []
            place += "/" + next((each for each in names if key(each) == key(name)), name)
        return place

    def move(old, new):
        if real(old) == real(new):
            return rename(real(old), f"{real(os.path.dirname(new))}/{os.path.basename(new)}")
        return rename(real(old), real(new))

    def through(function):
        return lambda path, *rest, **named: function(real(path), *rest, **named)

    for name in _TAKE_A_PATH:
        monkeypatch.setattr(os, name, through(getattr(os, name)))
    monkeypatch.setattr(os, "rename", move)
    monkeypatch.setattr(os, "replace", move)
