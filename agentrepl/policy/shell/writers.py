"""Works out what a command that is not proven harmless changes, and how much that risks."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.core.decision import Risk
from agentrepl.core.regex import lazy_regex
from agentrepl.policy.shell.acts import Act, ActKind, Word, WorkingFolder
from agentrepl.policy.shell.words import resolve

_HARMS = (
    ("sudo|doas|su|pkexec", Risk.CRITICAL, "runs as another user"),
    (r"mkfs(\..+)?|wipefs|fdisk|parted|diskutil", Risk.CRITICAL, "can erase a disk"),
    ("shutdown|reboot|halt|poweroff", Risk.CRITICAL, "stops the machine"),
    ("kill|pkill|killall", Risk.HIGH, "ends processes"),
    ("ssh|scp|sftp|rsync|nc|ncat|socat|telnet|ftp", Risk.HIGH, "can reach another machine"),
    ("crontab|systemctl|launchctl|mount|umount", Risk.HIGH, "changes the system"),
    ("curl|wget", Risk.MEDIUM, "uses the network"),
)
_DELETERS = ("rm", "rmdir", "unlink", "shred")
_WRITERS = ("tee", "touch", "mkdir", "truncate", "chmod", "chown", "chgrp")
_CREATORS = {"mkdir": ("-p", "-v", "-pv", "--parents", "--"), "touch": ("--",)}
_COPIERS = ("cp", "mv", "ln", "install")
# Options whose value is not a file.
_VALUED = {"mkdir": "m", "touch": "dtr", "truncate": "sr", "install": "mog", "sed": "ef"}
_OUTPUTS = {"sort": "o", "curl": "o", "wget": "O", "tree": "o", **dict.fromkeys(_COPIERS, "t")}
_KEEPERS = ("touch", "mkdir", "chmod", "chown", "chgrp")
_UNPACKERS = ("tar", "unzip", "7z", "unrar", "cp", "rsync", "scp", "curl", "wget")
# A compressor replaces each file with one that has its suffix, or with `-d` one that lacks it.
_COMPRESSORS = {"gzip": ".gz", "pigz": ".gz", "bzip2": ".bz2", "xz": ".xz", "lzma": ".lzma"}
_DECOMPRESSORS = {"gunzip": "gzip", "unpigz": "pigz", "bunzip2": "bzip2", "unxz": "xz"}
_MAX_NAME_CHARS = 255
_INSTALLS = lazy_regex(
    r"""(?!.*\ (--dry-run|--help|-h|-t|--target)\b)
    ( ((python[\d.]*\ -m|uv)\ )?pip[\d.x]*(\ -\S+)*\ (install|uninstall|sync)
    | (uv|poetry|pdm|pipenv|conda|mamba)(\ -\S+)*\ (install|uninstall|sync|add|remove|update)
    | (npm|pnpm|yarn|bun)(\ -\S+)*\ (i|ci|install|uninstall|add|remove|update|upgrade)
    )(\ |$)""",
    re.VERBOSE,
)


def is_beyond(path: Path, place: WorkingFolder) -> bool:
    """Tell whether a path is or holds a whole folder of the workspace, or is outside them."""
    folders = place.workspace.folders
    return any(each.is_relative_to(path) for each in folders) or not place.workspace.contains(path)


def describe_change(name: str, arguments: Sequence[Word], place: WorkingFolder, doubt: str) -> Act:
    """Return what a program is known to write and delete, going by its name and arguments."""
    act = _change(name, arguments, place, doubt)
    spelled = "".join(f" {word.text}" for word in arguments)
    is_known = place.folder is not None and all(word.is_known for word in arguments)
    is_packing = bool(act.writes) and name in (*_COMPRESSORS, *_DECOMPRESSORS)
    return evolve(
        act,
        is_exact=is_known and (name in (*_DELETERS, *_WRITERS, *_COPIERS) or is_packing),
        is_instant=name in ("sed", "perl", "ruby") and bool(act.writes),
        keeps_content=name in _KEEPERS or (name == "tee" and bool(re.search(" --?a", spelled))),
        only_copies=name in _UNPACKERS and " --remove" not in spelled,
        installs=bool(_INSTALLS.match(name + spelled)),
    )


def describe_creation(name: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    """Return the act of a plain `mkdir` or `touch`, or None for any other command."""
    if name not in _CREATORS or not all(word.is_known for word in arguments):
        return None
    for text in (word.text for word in arguments):
        # `mkdir -p ../new/../here` makes a folder that its resolved path does not show.
        has_detour = ".." in re.sub(r"^(\.\.?/)*", "", text).split("/")
        if has_detour or (text.startswith("-") and text not in _CREATORS[name]):
            return None
    act = describe_change(name, arguments, place, "")
    names_all = all(resolve(word.text, place.folder) for word in arguments)
    return evolve(act, only_creates=True) if act.writes and names_all else None


def _change(name: str, arguments: Sequence[Word], place: WorkingFolder, doubt: str) -> Act:
    flags, operands, outputs = _split(name, arguments)
    act = Act(ActKind.RUNS, doubt or f"runs {name}, which may change things", Risk.MEDIUM)
    if name in _DELETERS:
        return _deletion(flags, operands, place)
    for names, risk, note in _HARMS:
        if re.fullmatch(names, name):
            act = Act(ActKind.RUNS, note, risk)
    if name in _COPIERS:
        return _copy(name, operands, outputs, place)
    if (packing := _compression(name, flags, operands, place)).writes:
        return packing
    if name == "rsync" and operands[1:] and re.search(" --(del|remove)", flags):
        emptied = operands[:-1] if " --remove" in flags else operands[-1:]
        local = [word for word in emptied if ":" not in word.text]
        return evolve(act, writes=_known(local, place), mentions=mentions(arguments, place))
    if name in _WRITERS:
        outputs = operands[1:] if name.startswith("ch") else operands
    elif name == "sed" and re.search(r" -[a-zA-Z]*[iI]| --i", flags):
        operands = [word for word in operands if word.text]  # macOS has `-i ''`
        outputs = operands if re.search(r" -[a-zA-Z]*[ef]\b| --[ef]", flags) else operands[1:]
    elif name in ("perl", "ruby") and re.search(r" -[0alnpw]*i", flags):
        outputs = [w for w in operands[1:] if os.path.isfile(f"{place.folder}/{w.text}")]
        outputs += [w for w in operands[1:] if w.text.startswith("/") and os.path.isfile(w.text)]
    elif name == "dd":
        outputs = [evolve(w, text=w.text[3:]) for w in operands if w.text.startswith("of=")]
    elif name in ("uniq", "xxd"):
        outputs = operands[1:2]
    writes = _known([word for word in outputs if word.text not in ("-", "/dev/null")], place)
    if any(re.match("/dev/(sd|nvme|r?disk|vd|mmc)", str(path)) for path in writes):
        act = Act(ActKind.RUNS, "can erase a disk", Risk.CRITICAL)
    elif writes and act.risk is Risk.MEDIUM:
        act = Act(ActKind.RUNS, "", Risk.LOW if name in ("mkdir", "touch") else Risk.MEDIUM)
    named = tuple(path for path in mentions(arguments, place) if path not in writes)
    return evolve(act, writes=writes, mentions=named)


def mentions(arguments: Sequence[Word], place: WorkingFolder) -> tuple[Path, ...]:
    """Find the existing files that the arguments name, even as `--file=x`, `@x` or `HEAD:x`."""
    texts = {
        text: None
        for word in arguments
        if word.is_known and len(word.text) <= _MAX_NAME_CHARS
        for text in (word.text, re.split("[=@:]", word.text)[-1])
        if text and os.path.exists(os.path.join(place.folder or "/", text))
    }
    return _known([Word(text) for text in texts], place)


def _split(name: str, arguments: Sequence[Word]) -> tuple[str, list[Word], list[Word]]:
    """Return the options as one text, the operands, and the files that options name for output."""
    flags, operands, outputs, rest = "", [], [], iter(arguments)
    valued, output = _VALUED.get(name, ""), _OUTPUTS.get(name)
    for word in rest:
        text = word.text
        if text == "--":
            operands += list(rest)
        elif not text.startswith("-") or text == "-":
            operands.append(word)
        elif output and (
            found := re.fullmatch(rf"-[a-zA-Z]*?{output}(.*)|--(?:output|target)[\w-]*=?(.*)", text)
        ):
            value = found[1] or found[2]
            outputs.append(evolve(word, text=value) if value else next(rest, Word("-")))
        else:
            flags += f" {text}"
            if not text.startswith("--") and text[-1] in valued:
                next(rest, None)
    return flags, operands, outputs


def _known(
    words: Sequence[Word], place: WorkingFolder, *, follows_link: bool = True
) -> tuple[Path, ...]:
    found = (
        resolve(word.text, place.folder, follows_link=follows_link)
        for word in words
        if word.is_known and word.text
    )
    return tuple(dict.fromkeys(path for path in found if path))


def _deletion(flags: str, operands: list[Word], place: WorkingFolder) -> Act:
    deletes = _known(operands, place, follows_link=False)
    act = Act(ActKind.RUNS, "" if deletes else "deletes files", Risk.HIGH, deletes=deletes)
    if not re.search(r" -[a-zA-Z]*[rR]| --r", flags):
        return act
    for word in operands:
        if not word.is_known and re.fullmatch(r"(\$\w+/+|~\w*/?|/)\*?|\.\*", word.text):
            return evolve(act, risk=Risk.CRITICAL, note="may delete a whole tree, anywhere")
    for folder in place.workspace.folders:
        inside = {path.name for path in deletes if path.parent == folder}
        is_all = len(inside) > 1 and any(word.is_match for word in operands)
        is_all = is_all and inside >= {name for name in os.listdir(folder) if name[0] != "."}
        if is_all or ".git" in inside or any(is_beyond(path, place) for path in deletes):
            return evolve(act, risk=Risk.CRITICAL)
    return act


def _compression(name: str, flags: str, operands: list[Word], place: WorkingFolder) -> Act:
    """Return an act that writes nothing, unless the program replaces files with packed ones."""
    suffix = _COMPRESSORS.get(_DECOMPRESSORS.get(name, name))
    if not suffix or re.search(r" -[a-zA-Z0-9]*[cltS]| --(stdout|to-|list|test|suf)", flags):
        return Act(ActKind.RUNS, "")
    sources = _known([word for word in operands if word.text != "-"], place, follows_link=False)
    unpacks = name in _DECOMPRESSORS or re.search(r" -[a-zA-Z0-9]*d| --(de|un)", flags)
    texts = (str(p).removesuffix(suffix) if unpacks else f"{p}{suffix}" for p in sources)
    keeps = re.search(r" -[a-zA-Z0-9]*k| --keep", flags)
    writes = tuple(map(Path, texts))
    return Act(
        ActKind.RUNS,
        "",
        Risk.MEDIUM,
        reads=sources,
        writes=writes,
        deletes=() if keeps else sources,
    )


def _copy(name: str, operands: list[Word], outputs: list[Word], place: WorkingFolder) -> Act:
    if not outputs and len(operands) > 1:
        *operands, last = operands
        outputs = [last]
    sources = _known(operands, place, follows_link=name != "mv")
    writes = [
        Path(os.path.realpath(path))
        for target in _known(outputs, place)
        for path in (
            [target / os.path.basename(word.text.rstrip("/")) for word in operands]
            if os.path.isdir(target)
            else [target]
        )
    ]
    act = Act(ActKind.RUNS, "" if writes else "writes files", Risk.MEDIUM, writes=tuple(writes))
    return evolve(act, reads=sources, deletes=sources if name == "mv" else ())
