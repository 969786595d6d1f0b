"""Proves which uses of git only read, and rates how much harm the others can do."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.core.decision import Risk
from agentrepl.policy.shell.acts import Act, ActKind, Word, WorkingFolder
from agentrepl.policy.shell.options import UNKNOWN_ARGUMENT, ParsedOptions, parse_options
from agentrepl.policy.shell.readers import (
    as_search,
    read_act,
    required_words,
    resolve_files,
    take_program,
)
from agentrepl.policy.shell.substitutions import COMMIT, is_revision
from agentrepl.policy.shell.syntax import Unproven
from agentrepl.policy.shell.trees import Tree
from agentrepl.policy.shell.words import resolve

_DIFF = (
    "-pusbwzRaW -UMCB? -SG= --patch --no-patch --stat --numstat --shortstat --dirstat --summary "
    "--compact-summary --name-only --name-status --raw --cached --staged --check --color "
    "--no-color --color-words --color-moved --word-diff --unified --diff-filter= --exit-code "
    "--quiet --ignore-all-space --ignore-space-change --ignore-blank-lines --find-renames "
    "--no-renames --no-ext-diff --no-textconv --relative --merge-base --minimal --patience "
    "--histogram --function-context --binary --no-prefix --submodule "
)
_LOG = _DIFF + (
    "-# -gimEFq -nL= --oneline --graph --all --branches --tags --remotes --decorate --no-decorate "
    "--pretty --format --abbrev --abbrev-commit --date= --since= --after= --until= --before= "
    "--author= --committer= --grep= --max-count= --skip= --reverse --merges --no-merges --follow "
    "--first-parent --left-right --cherry-pick --topo-order --date-order --no-walk --parents "
    "--ancestry-path --full-history --count --not --source --all-match --invert-grep "
    "--regexp-ignore-case --simplify-by-decoration --relative-date --left-only --right-only "
    "--no-show-signature --no-notes"
)
_REFS = "--contains --no-contains --merged --no-merged --points-at --sort= --format= --color "
_READERS = {
    **dict.fromkeys(("log", "show", "whatchanged", "rev-list", "reflog", "reflog show"), _LOG),
    **dict.fromkeys(("stash list", "stash show"), _LOG),
    "diff": _DIFF,
    "diff-tree": _DIFF + "-r --no-commit-id --root",
    "status": "-sbvz -u? --short --branch --porcelain --long --untracked-files --ignored",
    "blame": "-bcefilnpstw -MC? -L= --porcelain --line-porcelain --date=",
    "shortlog": "-# -nse --all --no-merges --since= --summary --numbered --email",
    "rev-parse": "-q --abbrev-ref --short --verify --quiet --show-toplevel --show-prefix "
    "--git-dir --git-common-dir --is-inside-work-tree --symbolic-full-name",
    "ls-files": "-cdimostuz --cached --deleted --modified --others --ignored --stage --unmerged "
    "--exclude-standard --error-unmatch --full-name --directory --eol",
    "ls-tree": "-dlrtz --name-only --long --full-tree",
    "cat-file": "-epst",
    "describe": "--tags --always --long --abbrev --all --exact-match --contains --match= --dirty",
    "merge-base": "-a --all --is-ancestor --fork-point",
    "symbolic-ref": "-q --short --quiet",
    "name-rev": "--name-only --tags",
    "show-ref": "-dqs --heads --tags --verify --quiet",
    "for-each-ref": _REFS + "--count=",
    "check-ignore": "-nqv --verbose --no-index",
    "count-objects": "-vH",
    "cherry": "-v",
    "branch": _REFS + "-arvl --all --remotes --verbose --list --show-current --no-color",
    "tag": _REFS + "-l -n? --list",
    "remote": "-v --verbose",
    "remote get-url": "--push --all",
    "worktree list": "-v --porcelain",
    "submodule status": "--recursive",
    "config": "--get --get-all --global --local",
    "grep": "-# -EFGPiIvwclLnhHoq -ABCe= --line-number --ignore-case --count --name-only "
    "--files-with-matches --fixed-strings --extended-regexp --color --heading --break",
}
_PICK = "-nsx -m= --no-commit --no-edit --signoff --continue --abort --skip"
# These change the repository, and start no program that its settings and hooks do not name.
_PLAIN = {
    "add": "-AnNuv --all --update --verbose --dry-run --intent-to-add --renormalize --chmod=",
    "commit": "-anqsvio -mFC= --all --message= --file= --amend --no-edit --allow-empty --quiet "
    "--signoff --no-verify --author= --date= --fixup= --reset-author --no-gpg-sign --only "
    "--trailer= --verbose --cleanup=",
    "stash": "-kqu -m= --include-untracked --keep-index --staged --index --quiet --message=",
    "switch": "-q -c= --create= --detach --quiet --no-track",
    "checkout": "-q -b= --quiet --no-track",
    "restore": "-Sq --staged --quiet",
    "reset": "-q --soft --mixed --quiet",
    "mv": "-kv",
    "branch": "-q --quiet --no-track",
    "tag": "-a -mF= --annotate --message=",
    "merge": "-q -m= --ff --no-ff --ff-only --squash --no-commit --no-edit --abort --quiet",
    "cherry-pick": _PICK,
    "revert": _PICK,
}
AUTHORSHIP = re.compile(r"GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL|DATE)\b")
_TAKE_REVISIONS = ("diff", "log", "show", "rev-list", "shortlog", "diff-tree")
_DISCARDERS = ("checkout", "restore", "rm")
_SHOW_NO_CONTENT = ("status", "ls-files", "ls-tree", "check-ignore", "rev-list")
_LISTING = ("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")
_SAFE_GLOBALS = ("--no-pager", "-P", "--no-optional-locks", "--literal-pathspecs")
_VALUED_GLOBALS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_LOOKS = re.compile(r"(color\.\w+|core\.quote[pP]ath)=\w+|core\.pager=(cat)?")
_PLAIN_SETTING = re.compile(r"user\.(name|email)|(core|init|branch|pull|push)\.\S+|remote\..+\.url")
# By subcommand, then by a pattern over its arguments, each of which has a space before it.
_HARMS = (
    ("push", r" (-[a-z]*f|--for|--mi|\+)", Risk.CRITICAL, "overwrites history on the remote"),
    ("push", r" (-[a-z]*d|--de|--pru|:)", Risk.CRITICAL, "deletes from the remote"),
    ("push", "", Risk.HIGH, "publishes commits"),
    ("reset", r" --(ha|me|k)", Risk.HIGH, "discards uncommitted changes"),
    ("restore", r"^(?!.* (--staged|-S))| (-S?W|--w)", Risk.HIGH, "discards uncommitted changes"),
    ("checkout", r"^(?! -b )| -[a-z]*f| --f", Risk.HIGH, "can discard uncommitted changes"),
    ("switch", r" (-[a-z]*[fC]|--f|--di)", Risk.HIGH, "can discard uncommitted changes"),
    ("clean", "", Risk.HIGH, "deletes untracked files"),
    ("rm", "", Risk.HIGH, "deletes files"),
    ("stash", r"^ (drop|clear)", Risk.HIGH, "discards stashed changes"),
    ("branch|tag", r" (-[a-z]*[dDfM]|--[df])", Risk.HIGH, "deletes or moves a branch or tag"),
    ("rebase|filter-branch|filter-repo|update-ref", "", Risk.HIGH, "rewrites history"),
    ("reflog|gc|prune", "", Risk.HIGH, "can drop commits for good"),
    ("config", "", Risk.HIGH, "can show or change git's settings"),
    ("add", "", Risk.LOW, "stages changes"),
    ("checkout|switch", "", Risk.MEDIUM, "switches branch"),
    ("commit", "", Risk.MEDIUM, "makes a commit"),
    ("fetch|pull|clone|ls-remote", "", Risk.MEDIUM, "contacts a remote"),
)


def split_git(
    arguments: Sequence[Word], place: WorkingFolder
) -> tuple[list[Word], WorkingFolder, bool]:
    """Return the words from the subcommand on, where it runs, and if git's options are harmless."""
    rest, is_plain = list(arguments), True
    while rest and rest[0].text.startswith("-"):
        option = rest.pop(0)
        value = rest.pop(0) if rest and option.text in _VALUED_GLOBALS else None
        if option.text == "-C" and value:
            folder = resolve(value.text, place.folder) if value.is_plain else None
            place = evolve(place, folder=str(folder) if folder else None)
            is_plain &= folder is not None
        elif option.text == "-c" and value:
            is_plain &= value.is_plain and bool(_LOOKS.fullmatch(value.text))
        else:
            is_plain &= option.text in _SAFE_GLOBALS
    return rest, place, is_plain


def prove_git(arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    """Prove that git only reads.

    Return None for a use that is never read-only. Raises `Unproven`.
    """
    names = [word.text if word.is_plain else "?" for word in arguments[:2]]
    count = 2 if " ".join(names) in _READERS else 1
    if (name := " ".join(names[:count])) not in _READERS:
        return None
    options = _parse(name, arguments[count:])
    # `git config name --get` sets the name.
    if not _only_lists(name, options) or (name == "config" and arguments[-1].text[:1] == "-"):
        return None
    # Subcommands differ in what they take for a value, so none may look like an option.
    values = options.values(*(option for option in options.given if option != "-e"))
    if any(word.text.startswith("--") for word in (*values, *options.operands)):
        raise Unproven("has an argument that git may take for an option")
    (folder,) = resolve_files([Word(".")], place)
    top = _top(folder)
    if name == "grep":
        wanted = required_words(options, take_program(options, "-e"))
        named = resolve_files(options.operands, place)
        is_narrowed = options.operands and all(map(os.path.exists, named))
        act = read_act([*options.operands, *([] if is_narrowed else [Word(".")])], place)
        return as_search(act, Tree(folder, obeys_ignores=True, needles=wanted))
    files = list(options.operands)
    for word in (*options.operands, *options.values("-L")):
        if not word.is_known:
            raise Unproven("reads a file that is known only when it runs")
        # In `revision:path`, the path starts from the top unless it starts with a dot.
        if ":" in word.text and (path := re.sub(r"^:\d:|^[^:]*:", "", word.text)):
            files.append(Word(path if path.startswith(("./", "../")) else f"{top}/{path}"))
    if name in _SHOW_NO_CONTENT:
        return read_act((), place, lists=[Word("."), *files])
    return read_act(files, place, lists=[Word(".")])


def _parse(name: str, arguments: Sequence[Word]) -> ParsedOptions:
    """Parse a subcommand's arguments, taking the likes of `$(git merge-base a b)` for revisions."""
    words, revisions = list(arguments), set()
    for at, word in enumerate(arguments if name in _TAKE_REVISIONS else ()):
        if is_revision(word.with_commit):
            words[at] = Word(word.with_commit.replace(COMMIT, "HEAD"))
            revisions.add(id(words[at]))
    options = parse_options(_READERS[name], words)
    # Were an option's value to vanish, the next word would take its place.
    if not revisions <= set(map(id, options.operands)):
        raise Unproven(UNKNOWN_ARGUMENT)
    return options


def with_repository(act: Act, arguments: Sequence[Word], place: WorkingFolder) -> Act:
    """Add where git runs, and its subcommand if that is a plain one that destroys nothing."""
    try:
        (folder,) = resolve_files([Word(".")], place)
        act = evolve(act, repository=_top(folder))
        name = arguments[0].text if arguments and arguments[0].is_plain else ""
        if name not in _PLAIN or act.kind is not ActKind.RUNS or act.risk >= Risk.HIGH:
            return act
        parse_options(_PLAIN[name], arguments[1:])
    except Unproven:
        return act
    return evolve(act, plain_git=name)


def git_harm(arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    """Return the act of a subcommand whose risk is known, or None for any other."""
    name = arguments[0].text if arguments else ""
    rest = "".join(" " + re.sub(r"\s", "_", word.text) for word in arguments[1:])
    for names, pattern, risk, note in _HARMS:
        if re.fullmatch(names, name) and re.search(pattern, rest):
            is_dry = re.search(r" (-[a-zA-Z]*n|--dry)", rest)
            is_sweep = name == "clean" and not is_dry and re.search(r" -[a-zA-Z]*[xX]", rest)
            return Act(
                ActKind.RUNS,
                note,
                risk,
                sweeps=_cleaned(arguments[1:], place) if is_sweep else (),
                discards=_files(arguments[1:], place) if name in _DISCARDERS else (),
                is_instant=name in _DISCARDERS,
                is_exact=name == "add",
                only_copies=name != "mv",
                pushes=name == "push" and not is_dry,
            )
    return None


def _files(arguments: Sequence[Word], place: WorkingFolder) -> tuple[Path, ...]:
    found = (resolve(word.text, place.folder) for word in arguments if word.is_known and word.text)
    return tuple(path for path in found if path and os.path.isfile(path))


def _cleaned(arguments: Sequence[Word], place: WorkingFolder) -> tuple[Path, ...]:
    """Return the folders that `git clean` goes through. A pattern may match anywhere."""
    operands = [word for word in arguments if not word.text.startswith("-")]
    has_excludes = any(re.match(r"-[a-zA-Z]*e|--e", word.text) for word in arguments)
    is_plain = all(word.is_known and not re.search(r"[*?[:]", word.text) for word in operands)
    texts = [word.text for word in operands] if is_plain and not has_excludes else []
    return tuple(filter(None, (resolve(text, place.folder) for text in texts or ["."])))


def _only_lists(name: str, options: ParsedOptions) -> bool:
    """Tell whether a subcommand only lists. Some change things when they are given an operand."""
    texts = [word.text for word in options.operands]
    if name in ("branch", "tag"):
        return not texts or options.has(*_LISTING)
    if name == "config":
        is_one = len(texts) == 1 and options.operands[0].is_plain
        return is_one and bool(_PLAIN_SETTING.fullmatch(texts[0]))
    if name == "symbolic-ref":
        return len(texts) == 1 and options.operands[0].is_plain
    if name == "reflog":
        return texts in ([], ["HEAD"])
    return name != "remote" or not texts


def _top(folder: Path) -> Path:
    for parent in (folder, *folder.parents):
        if os.path.lexists(f"{parent}/.git"):
            return parent
        # Its settings are ordinary files, which an edit could have made to name a program.
        if os.path.isfile(f"{parent}/HEAD"):
            raise Unproven("runs in a bare repository, whose settings can run commands")
    return folder
