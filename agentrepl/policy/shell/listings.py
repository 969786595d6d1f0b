"""Proves that an archiver, pip or docker only lists, and runs none of the project's code.

These are left out, because the project has a say in what they do: `python -m pip` imports from the
current folder, `uv pip list` runs the project's interpreter, `npm ls` obeys its `.npmrc`, and
`docker compose` reads its files.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.policy.shell.acts import Act, Word, WorkingFolder
from agentrepl.policy.shell.options import UNKNOWN_ARGUMENT, parse_options
from agentrepl.policy.shell.readers import CHANGES_NOTHING, is_system_program, read_act
from agentrepl.policy.shell.syntax import Unproven

_TAR = "-tvzjJ -f< --list --verbose --gzip --bzip2 --xz --zstd --file< --wildcards"
# tar starts one of these by name, going by the archive's first bytes.
_DECOMPRESSORS = ("gzip", "bzip2", "lbzip2", "xz", "zstd", "lzip", "lzma", "lzop", "compress")
# Not `--outdated`, which asks an index, nor `--python` and `--log`.
_PIP = {
    "list": "-elv --editable --local --user --not-required --exclude-editable --exclude= --format=",
    "freeze": "-l --local --user --all --exclude-editable --exclude=",
    "show": "-fv --files --verbose",
}
_PYTHON_LINE = re.compile(rb"#!(/\S+/(?:python|pypy)[\d.]*)(?: -[sEIP]+)?\r?\n")
_SITE_FOLDERS = ("lib*/python*/*-packages", "local/lib*/python*/*-packages")
_USER_SITE_FOLDERS = (".local/lib/python*/site-packages", "Library/Python/*/lib/python/*-packages")
_MAX_FILE_BYTES = 65_536
# Not `--no-trunc`: a container's whole command line may hold a password.
_CONTAINERS = "-alqs -fn= --all --latest --quiet --size --filter= --last= --format="
_IMAGES = "-aq -f= --all --quiet --digests --filter= --format="
_DOCKER = {
    **dict.fromkeys(("ps", "container ls"), _CONTAINERS),
    **dict.fromkeys(("images", "image ls"), _IMAGES),
    **dict.fromkeys(("volume ls", "network ls"), "-q -f= --quiet --filter= --format="),
}


def prove_listing(program: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    """Prove that a command only lists. Return None if it is no listing. Raises `Unproven`."""
    prove = _PROVERS.get(os.path.basename(program))
    return prove(program, arguments, place) if prove and arguments else None


def _tar(_program: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    first, *rest = arguments
    if first.is_plain and re.fullmatch("[tvzjJ]*f[tvzjJ]*", first.text):  # `tar tf a.tar`
        arguments = [Word(f"-{first.text.replace('f', '')}f"), *rest]
    elif not first.text.startswith("-"):
        return None
    if not any(re.match("-[vzjJ]*t|--list$", word.text) for word in arguments):
        return None
    options = parse_options(_TAR, arguments)
    if not (options.has("-t", "--list") and options.files):  # or it would open a tape
        return None
    if not all(word.is_known for word in (*options.files, *options.operands)):
        raise Unproven(UNKNOWN_ARGUMENT)
    if any(":" in word.text for word in options.files):
        raise Unproven("may open an archive on another machine")
    if not all(is_system_program(program, place) for program in _DECOMPRESSORS):
        raise Unproven("may run a decompressor from the workspace")
    return read_act(options.files, place)


def _unzip(_program: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    option, *operands = arguments
    if not (option.is_plain and re.fullmatch("-(q*[lv]q*|Z1?)", option.text) and operands):
        return None
    if not all(word.is_known and not word.text.startswith("-") for word in operands):
        return None
    # It expands wildcards itself, in folders that are not seen here.
    return None if re.search(r"[*?\[]", operands[0].text) else read_act(operands[:1], place)


def _zipinfo(program: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    is_short = arguments[0].is_plain and arguments[0].text == "-1"
    return _unzip(program, [Word("-Z"), *arguments[is_short:]], place)


def _gzip(_program: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    option, *operands = arguments
    if not (option.is_plain and re.fullmatch("-v?lv?|--list", option.text) and operands):
        return None
    is_file = all(word.is_known and not word.text.startswith("-") for word in operands)
    return read_act(operands, place) if is_file else None


def _docker(_program: str, arguments: Sequence[Word], _place: WorkingFolder) -> Act | None:
    for count in (1, 2):
        name = " ".join(word.text if word.is_plain else "?" for word in arguments[:count])
        if name in _DOCKER:
            parse_options(_DOCKER[name], arguments[count:])
            return CHANGES_NOTHING
    return None


def _pip(program: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    command, *rest = arguments
    if not (command.is_plain and command.text in _PIP):
        return None
    parse_options(_PIP[command.text], rest)
    if any(_may_import_the_project(program, each) for each in place.workspace.folders):
        raise Unproven("starts a Python that may import the project's code")
    return CHANGES_NOTHING


def _may_import_the_project(program: str, root: Path) -> bool:
    """Tell whether the Python behind a program may load anything from the workspace as it starts.

    It would from a virtualenv there, by `PYTHONPATH`, or by the `.pth` file of an editable install:
    a `sitecustomize.py` on its path is always imported. A shim such as pyenv's lets a file of the
    project choose the interpreter, so only a script that names its own counts.
    """

    def overlaps(path: str | Path) -> bool:
        return any(
            each.is_relative_to(root) or root.is_relative_to(each)
            for each in (Path(path), Path(os.path.realpath(path)))
        )

    script = shutil.which(program)
    line = _PYTHON_LINE.match(read_or_empty(script, _MAX_FILE_BYTES)) if script else None
    if not (script and line) or {"PYTHONHOME", "PYTHONUSERBASE", "PIP_PYTHON"} & os.environ.keys():
        return True
    python, added = Path(os.fsdecode(line[1])), os.environ.get("PYTHONPATH")
    if added and any(not path.startswith("/") or overlaps(path) for path in added.split(":")):
        return True
    if overlaps(script) or overlaps(python):
        return True
    for folder in _site_folders(python):
        if overlaps(folder):
            return True
        for file in (*folder.glob("*.pth"), *folder.glob("*.dist-info/direct_url.json")):
            text = os.fsdecode(read_or_empty(file, _MAX_FILE_BYTES).replace(b"\0", b""))
            entries = [each.strip() for each in text.splitlines()] if file.suffix == ".pth" else []
            if str(root) in unquote(text) or any(overlaps(folder / x) for x in entries if x):
                return True
    return False


def _site_folders(python: Path) -> Iterator[Path]:
    """Yield the folders whose `.pth` files an interpreter may read, and some that it will not."""
    for prefix in {python.parent.parent, Path(os.path.realpath(python)).parent.parent}:
        for pattern in _SITE_FOLDERS:
            yield from prefix.glob(pattern)
    for pattern in _USER_SITE_FOLDERS:
        yield from Path.home().glob(pattern)


_PROVERS: dict[str, Callable[[str, Sequence[Word], WorkingFolder], Act | None]] = {
    "tar": _tar,
    "unzip": _unzip,
    "zipinfo": _zipinfo,
    "gzip": _gzip,
    "docker": _docker,
    "pip": _pip,
    "pip3": _pip,
}
