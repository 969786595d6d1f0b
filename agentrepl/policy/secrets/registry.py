"""Works out what must be withheld from each call, from the files, variables and history near it.

Credentials in URLs, and the keys and passwords of the environment and of likely secrets, are
withheld from commands and the file tools. Git's diffs, history and searches also lose the content
of guarded files. A program that is not known to only read loses those files' lines, and passwords
that are plain words. A list of processes loses the values of options such as `--password`.
"""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

from agentrepl.core.calls import ToolError
from agentrepl.core.decision import Decision, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.folders import mcp_tokens_folder
from agentrepl.core.fs.repository import common_folder
from agentrepl.core.humanize import some_of
from agentrepl.core.masking import MASK, mask
from agentrepl.core.regex import lazy_regex
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.core.runtime.git import root_above
from agentrepl.policy.paths import is_secret
from agentrepl.policy.policy import Policy
from agentrepl.policy.secrets.guarded_files import MAX_FILE_BYTES, GuardedFiles
from agentrepl.policy.secrets.redactor import (
    CODE_FILE,
    MARKER,
    MAX_NAMED,
    FileSecrets,
    LineIndex,
    RedactionLevel,
    Redactor,
)
from agentrepl.policy.secrets.values import SecretValues
from agentrepl.policy.shell.acts import Act, ActKind, acts_of

_MAX_SOURCES = 500
_MAX_SOURCE_BYTES = 8 * 1024 * 1024
_SHOWS_PATCH = lazy_regex(r"-[a-zA-Z]*[puULc].*|--(patch|unified|cc|word-diff|color-words).*")
_LOSES_HEADERS = lazy_regex(
    r"(?<!\|)\|(?!\||\s*(?:head|cat)(?:\s+-n?\s*\d+)?\s*(?:$|[;&|]))|\$\(|`"
)
_FOUND_LINE = lazy_regex(r"(?P<name>[^:\s]{1,1000}?)(?::\d+:|-\d+-|:)(?=.)")
_OBJECT_ID = lazy_regex(r"[0-9a-f]{4,64}")
_HISTORY_UNCHECKED = (
    "Git failed or was too slow, so committed versions of the files that the user's rules guard "
    "may not be withheld from a program's output. Do not print them."
)


class SecretRegistry:
    """Holds what a conversation knows of the secrets around it. Any thread may use it."""

    def __init__(self) -> None:
        self.masked: dict[str, str] = {}  # the value of each marker in a file that was read
        self._key = os.urandom(16)  # so that a marker does not confirm a guess
        self._lock = threading.Lock()
        self._files: GuardedFiles | None = None
        self._sources: dict[str, tuple[object, FileSecrets]] = {}
        self._versions: dict[bytes, FileSecrets] = {}
        self._indexed: list[tuple[str, FileSecrets]] = []
        self._last_index = LineIndex()
        self._last_values: dict[str, str] = {}
        self._has_told_of_git = False

    def known(self) -> Redactor:
        """Make a redactor from what earlier calls found, without looking at the disk."""
        redactor = Redactor(self._marker)
        redactor.values, redactor.masked = self._last_values, self.masked
        return redactor

    def for_any_program(self, policy: Policy) -> Redactor:
        """Make the redactor for output whose command was never judged. It blocks."""
        redactor, root = Redactor(self._marker), policy.workspace.root
        level_of = partial(_redaction_level, policy, (), False)
        with self._lock:
            sources = self._on_disk(self._guarded_files(policy), level_of, lambda: None)
            self._add_values(redactor, sources, policy, {}, with_words=True)
            by_line = [each for each in sources if not CODE_FILE.fullmatch(each[0])]
            redactor.lines = self._index(by_line, policy)
        redactor.follow_diffs(lambda name: level_of(os.path.normpath(f"{root}/{name}")))
        return redactor

    def redactor(
        self,
        policy: Policy,
        effects: Effects,
        decision: Decision,
        cwd: Path,
        checkpoint: Checkpoint,
        *,
        is_approved: bool,
        exported: Mapping[str, str | None],
    ) -> Redactor:
        """Make the redactor for a call that was admitted. It blocks.

        What the call was seen to read is not withheld, since the user or a rule has allowed that.
        """
        command, root = effects.runs, policy.workspace.root
        acts = acts_of(effects, policy.workspace, cwd)
        named = {*effects.reads, *(path for act in acts for path in (*act.reads, *act.mentions))}
        if command is not None and not decision.is_read_only:
            _refuse_masked_outputs(policy, named)
        is_open = is_approved and decision.is_read_only
        level_of = partial(
            _redaction_level, policy, {p for p in named if _is_allowed(policy, p)}, is_open
        )
        redactor = Redactor(self._marker)
        redactor.masked = self.masked
        redactor.masks_urls = not (is_open or _shows_secrets(effects, acts))
        git_acts = [act for act in acts if _arguments(act, "git")]
        folders = _git_folders(git_acts, cwd)
        tops = list(filter(None, dict.fromkeys(map(root_above, folders))))
        with self._lock:
            files, by_line = self._guarded_files(policy), []
            if redactor.masks_urls:
                runs_programs = command is not None and not decision.is_read_only
                sources = self._on_disk(files, level_of, checkpoint)
                self._add_values(redactor, sources, policy, exported, with_words=runs_programs)
                if runs_programs:
                    by_line = [each for each in sources if not CODE_FILE.fullmatch(each[0])]
                    by_line += self._ruled_versions(redactor, files, level_of)
            for top in tops:
                if _needs_history(command or "", git_acts, partial(files.names_blob, top)):
                    by_line += self._in_history(redactor, files, top, level_of)
            if by_line:
                redactor.lines = self._index(by_line, policy)
            if decision.is_sandboxed and not decision.is_read_only:
                _hide_ruled(redactor, files, named, checkpoint)
        bases = list(dict.fromkeys((*tops, *folders, root)))
        redactor.follow_diffs(
            lambda name: max(level_of(os.path.normpath(f"{base}/{name}")) for base in bases),
            is_word_diff=bool(re.search("--word-diff|--color-words", command or "")),
        )
        if redactor.masks_urls and any(_arguments(act, "ps", "pgrep") for act in acts):
            redactor.line_masks.append(partial(_mask_arguments, redactor))
        if not is_approved and any(tree.shows_content for act in acts for tree in act.trees):
            is_guarded = cache(
                lambda name: level_of(os.path.normpath(cwd / name)) is RedactionLevel.VALUES
            )
            redactor.line_masks.append(partial(_mask_found_line, redactor, is_guarded))
        return redactor

    def _guarded_files(self, policy: Policy) -> GuardedFiles:
        if self._files is None or self._files.policy is not policy:
            self._files = GuardedFiles(policy, self._files)
        return self._files

    def _marker(self, secret: str) -> str:
        data = secret.encode(errors="replace")
        return f"[withheld:{hashlib.blake2b(data, digest_size=4, key=self._key).hexdigest()}]"

    def _on_disk(
        self, files: GuardedFiles, level_of: Callable[[str], RedactionLevel], checkpoint: Checkpoint
    ) -> list[tuple[str, FileSecrets]]:
        root, *added = files.policy.workspace.folders
        places = dict.fromkeys(
            (mcp_tokens_folder().resolve(), root, root_above(root) or root, *added)
        )
        found = dict.fromkeys(path for place in places for path in files.nearby(place, checkpoint))
        sources, room_bytes = [], _MAX_SOURCE_BYTES
        for path in sorted(found, key=lambda path: not is_secret(path))[:_MAX_SOURCES]:
            checkpoint()
            if room_bytes > 0 and level_of(path) is not RedactionLevel.NONE:
                source, size = self._read(path)
                sources.append((path, source))
                room_bytes -= size
        return sources

    def _read(self, path: str) -> tuple[FileSecrets, int]:
        """Return a file's secrets and its size. It is parsed again only once it has changed."""
        try:
            stat = os.stat(path)
        except OSError:
            return FileSecrets(SecretValues(), {}), 0
        stamp = stat.st_ino, stat.st_size, stat.st_ctime_ns
        if path not in self._sources or self._sources[path][0] != stamp:
            self._sources[path] = (
                stamp,
                FileSecrets.of(read_or_empty(path, MAX_FILE_BYTES), path),
            )
        return self._sources[path][1], min(stat.st_size, MAX_FILE_BYTES)

    def _add_values(
        self,
        redactor: Redactor,
        sources: Sequence[tuple[str, FileSecrets]],
        policy: Policy,
        exported: Mapping[str, str | None],
        *,
        with_words: bool,
    ) -> None:
        environment = _secrets_in_variables((*os.environ.items(), *exported.items()))
        of_git = SecretValues()
        if top := root_above(policy.workspace.root):
            settings = read_or_empty(f"{common_folder(str(top))}/config", MAX_FILE_BYTES)
            of_git.add_git_settings(settings.decode(errors="replace"))
        found = [("secrets of the environment", environment), ("git's credentials", of_git)]
        found += (
            (f"values from {policy.workspace.display(Path(path))}", source.values)
            for path, source in sources
        )
        for origin, values in found:
            redactor.values.update(dict.fromkeys(values.distinct, origin))
            redactor.words.update(dict.fromkeys(values.words if with_words else (), origin))
        self._last_values = redactor.values

    def _in_history(
        self,
        redactor: Redactor,
        files: GuardedFiles,
        top: Path,
        level_of: Callable[[str], RedactionLevel],
    ) -> list[tuple[str, FileSecrets]]:
        versions = files.history(top)
        if versions is None:
            raise ToolError(
                "Not run: git's history could not be checked for secrets, which this command may "
                "print without their file's name. Run git diff, git log -p or git show on a "
                "commit, with no pipe.",
                "git's history could not be checked for secrets",
            )
        sources = []
        for path, contents in versions.items():
            if level_of(name := str(path)) is not RedactionLevel.NONE:
                sources.append((name, self._read(name)[0]))
                sources += ((name, self._version(data, name)) for data in contents)
        for name, source in sources if redactor.masks_urls else ():
            origin = f"values from {files.policy.workspace.display(Path(name))}"
            redactor.values = dict.fromkeys(source.values.distinct, origin) | redactor.values
        return sources

    def _ruled_versions(
        self, redactor: Redactor, files: GuardedFiles, level_of: Callable[[str], RedactionLevel]
    ) -> list[tuple[str, FileSecrets]]:
        """Return what git has of the files that a rule guards, which any program could print.

        If git does not answer, the command still runs, and the first such result says so.
        """
        top = root_above(files.policy.workspace.root)
        if not (top and files.policy.ruled_places()):
            return []
        is_unchecked = files.is_git_slow or files.history(top) is None
        if is_unchecked and not self._has_told_of_git:
            redactor.remark(_HISTORY_UNCHECKED)
        self._has_told_of_git = is_unchecked
        return [
            (name, self._version(data, name))
            for path, contents in files.history_so_far(top).items()
            if contents and not CODE_FILE.fullmatch(name := str(path))
            if level_of(name) is RedactionLevel.ALL
            for data in contents
        ]

    def _version(self, data: bytes, name: str) -> FileSecrets:
        if data not in self._versions:
            self._versions[data] = FileSecrets.of(data, name)
        return self._versions[data]

    def _index(self, sources: Sequence[tuple[str, FileSecrets]], policy: Policy) -> LineIndex:
        """Index the lines of some files, or return the last index if it is of the same ones."""
        if list(sources) != self._indexed:
            show = policy.workspace.display
            named = ((f"lines of {show(Path(path))}", source) for path, source in sources)
            self._indexed, self._last_index = list(sources), LineIndex(named)
        return self._last_index


@lru_cache(maxsize=1)
def _secrets_in_variables(variables: tuple[tuple[str, str | None], ...]) -> SecretValues:
    found = SecretValues()
    found.add_variables((name, value or "") for name, value in variables)
    return found


def _refuse_masked_outputs(policy: Policy, paths: Iterable[Path]) -> None:
    """Keep a command such as `git apply` from copying the markers in a saved output into files."""
    for path in filter(policy.is_our_file, paths):
        if MARKER.search(read_or_empty(path).decode(errors="replace")):
            raise ToolError(
                f"Not run: {path} has markers in place of withheld text, which this command could "
                "write into a file. Run the first command again, and redirect or pipe its output.",
                "the saved output has withheld text",
            )


def _is_allowed(policy: Policy, path: Path) -> bool:
    """Tell whether the call was admitted in the knowledge that it reads this guarded path."""
    return policy.forbids_reading(path) and not _is_denied(policy, path)


def _is_denied(policy: Policy, path: Path) -> bool:
    return policy.is_ruled(path) and policy.judge(Effects(reads=(path,))).verdict is Verdict.DENY


def _redaction_level(
    policy: Policy, allowed: Collection[Path], is_open: bool, path: str
) -> RedactionLevel:
    if not policy.forbids_reading(path) or Path(path) in allowed:
        return RedactionLevel.NONE
    if policy.is_ruled(path):
        return RedactionLevel.ALL
    return RedactionLevel.NONE if is_open else RedactionLevel.VALUES


def _shows_secrets(effects: Effects, acts: Sequence[Act]) -> bool:
    """Tell whether a call reads a likely secret or the environment, which it had to be allowed."""
    reads = (*effects.reads, *(path for act in acts for path in act.reads))
    return any(act.kind is ActKind.REVEALS for act in acts) or any(
        is_secret(str(path)) for path in reads
    )


def _hide_ruled(
    redactor: Redactor, files: GuardedFiles, named: Iterable[Path], checkpoint: Checkpoint
) -> None:
    policy = files.policy
    opened = [path for path in named if policy.is_ruled(path)]
    redactor.hidden = tuple(
        path
        for path in files.ruled(opened, checkpoint)
        if not any(map(path.is_relative_to, opened)) or _is_denied(policy, path)
    )
    if names := [policy.workspace.display(path) for path in redactor.hidden]:
        listed = some_of(names, MAX_NAMED)
        redactor.remark(f"By the user's rules, the sandbox showed these as empty: {listed}.")


def _mask_arguments(redactor: Redactor, line: str) -> str:
    """Mask a line of a list of processes. It is not code, so any shape of a secret counts."""
    if (masked := mask(line)) == line:
        return line
    return masked.replace(MASK, redactor.marker(line, "secrets in the arguments of a process"))


def _mask_found_line(redactor: Redactor, is_guarded: Callable[[str], bool], line: str) -> str:
    """Mask a line that a search found in a likely secret, which its check did not reach."""
    found = _FOUND_LINE.match(line)
    if not (found and is_guarded(found["name"])) or line[found.end() :].strip().isdigit():
        return line
    return found[0] + redactor.marker(line[found.end() :], f"the content of {found['name']}")


def _arguments(act: Act, *programs: str) -> list[str]:
    """Return the words of an act that runs one of some programs, and nothing for any other."""
    commands = (words for words in act.spellings if words and Path(words[0].text).name in programs)
    return [word.text for words in commands for word in words]


def _git_folders(git_acts: Sequence[Act], cwd: Path) -> list[Path]:
    places = [(*act.lists[:1], *(tree.root for tree in act.trees)) for act in git_acts]
    return list(dict.fromkeys((cwd, *(path for paths in places for path in paths))))


def _needs_history(
    command: str, git_acts: Sequence[Act], names_blob: Callable[[list[str]], bool]
) -> bool:
    """Tell whether git may print a file's lines without the header that names the file."""
    ids: list[str] = []
    for words in (_arguments(act, "git") for act in git_acts):
        has_patch = any(map(_SHOWS_PATCH.fullmatch, words))
        shows_content = not {"diff", "show", "cat-file"}.isdisjoint(words) or (
            has_patch
            and not {"log", "stash", "reflog", "whatchanged", "diff-tree"}.isdisjoint(words)
        )
        if "grep" in words or (shows_content and _LOSES_HEADERS.search(command)):
            return True
        ids += filter(_OBJECT_ID.fullmatch, words if shows_content else ())
    return bool(ids) and names_blob(ids)
