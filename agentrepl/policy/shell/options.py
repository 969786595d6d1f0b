"""Lists the programs that only read with their safe options, and refuses any other option.

In a list of options, `-abc` is three switches and `-#` allows `-5`. A final `=` means that they
take a value, `<` that the value is a file to read, and `?` that a value may be attached. A long
switch may have `=value` attached. Abbreviations are not listed, so they are refused.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal

from attrs import Factory, define

from agentrepl.core.frozen import frozen
from agentrepl.policy.shell.acts import Word
from agentrepl.policy.shell.syntax import Unproven

UNKNOWN_ARGUMENT = "has an argument that is known only when it runs"


@define
class ParsedOptions:
    """Holds a command's arguments, split into options with their values, operands and files."""

    given: dict[str, list[Word]] = Factory(dict)
    operands: list[Word] = Factory(list)
    files: list[Word] = Factory(list)
    late: list[Word] = Factory(list)  # values after an operand, which macOS takes for operands

    def has(self, *names: str) -> bool:
        return any(name in self.given for name in names)

    def values(self, *names: str) -> list[Word]:
        return [value for name in names for value in self.given.get(name, ())]


@cache
def _table(listed: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for entry in listed.split():
        name = entry.rstrip("=<?")
        names = [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]
        table |= dict.fromkeys(names, entry[len(name) :])
    return table


def parse_options(listed: str, words: Sequence[Word], *, stops: bool = False) -> ParsedOptions:
    """Split arguments into options and operands. Raises `Unproven` for one that is not `listed`.

    With `stops`, options end at the first operand.
    """
    table, options, rest = _table(listed), ParsedOptions(), iter(words)
    for word in rest:
        text = word.text
        if not (word.is_known or word.found_in):
            raise Unproven(UNKNOWN_ARGUMENT)
        if text == "--":
            options.operands += rest
        elif text == "-" or not text.startswith("-"):
            options.operands += [word, *rest] if stops else [word]
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            _add(options, table, name, value if equals else None, rest)
        elif not (text[1:].isdigit() and "-#" in table):
            for at, letter in enumerate(text[1:], 2):
                takes_value = bool(table.get(f"-{letter}"))
                _add(options, table, f"-{letter}", (takes_value and text[at:]) or None, rest)
                if takes_value:
                    break
    return options


def _add(
    options: ParsedOptions,
    table: dict[str, str],
    name: str,
    attached: str | None,
    rest: Iterator[Word],
) -> None:
    if name not in table:
        raise Unproven(f"has {name}, which may do more than read")
    values = options.given.setdefault(name, [])
    if attached is not None:
        value = Word(attached)
    elif table[name] in ("=", "<"):
        value = next(rest, Word(""))
        options.late += [value] if options.operands else []
    else:
        return
    if not value.is_single or value.is_match or len(value.matches) > 1:
        raise Unproven(UNKNOWN_ARGUMENT)
    values.append(value)
    if table[name] == "<":
        options.files.append(value)


@frozen
class ReaderSpec:
    """Says with which options and operands a program only reads."""

    options: str = ""
    # Its operands are files that it shows, files that it only measures, or not files at all.
    operands: Literal["reads", "lists", "text"] = "reads"
    most: int | None = None  # a further operand would be written, or would set something


_ENDS = "-# -qvzrfF -nc= --lines= --bytes= --quiet --verbose"
_SUMS = ReaderSpec("-btz -a= --tag --binary", "lists")
_GREP = ReaderSpec(
    "-# -EFGPiyvwxclLoqsbHhnTZzaIrRU -ABCem= -f< --color --colour --include= --exclude= "
    "--exclude-dir= --regexp= --file< --max-count= --context= --after-context= --before-context= "
    "--extended-regexp --fixed-strings --perl-regexp --ignore-case --invert-match --word-regexp "
    "--line-regexp --count --files-with-matches --files-without-match --only-matching --quiet "
    "--no-messages --with-filename --no-filename --line-number --null --text --recursive "
    "--binary-files= --line-buffered"
)
_AWK = ReaderSpec("-Fv=")

READERS = {
    "ls": ReaderSpec(
        "-1aAbBcCdfFgGhHiklmnNopqQrRsStuUvxX@e --all --almost-all --color --human-readable "
        "--recursive --reverse --directory --classify --group-directories-first --sort= "
        "--time-style= --full-time --ignore= -I=",
        "lists",
    ),
    "tree": ReaderSpec(
        "-adfiFpshugDCnrtJ -LIP= --dirsfirst --gitignore --noreport --prune", "lists"
    ),
    "fd": ReaderSpec(
        "-HIuisgFpa0 -etdE= --hidden --no-ignore --glob --extension= --type= --max-depth= "
        "--exclude=",
        "lists",
    ),
    "du": ReaderSpec("-abchkmsx -d= --max-depth= --summarize --human-readable --exclude=", "lists"),
    "df": ReaderSpec("-hHikmPT", "text"),
    "stat": ReaderSpec("-Lfltx -c= --format= --printf=", "lists"),
    "file": ReaderSpec("-bhiIL --brief --mime --mime-type --mime-encoding", "lists"),
    "wc": ReaderSpec("-clmwL --lines --words --bytes --chars --max-line-length", "lists"),
    "realpath": ReaderSpec("-emsq --relative-to<", "lists"),
    "readlink": ReaderSpec("-efmn", "lists"),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "cksum"), _SUMS),
    "md5": ReaderSpec("-qr", "lists"),
    "cat": ReaderSpec("-AbeEnstTuv --number --show-all"),
    "head": ReaderSpec(_ENDS),
    "tail": ReaderSpec(_ENDS),
    "tac": ReaderSpec(),
    "rev": ReaderSpec(),
    "nl": ReaderSpec("-bnsvwi="),
    "cut": ReaderSpec("-snz -bcdf= --delimiter= --fields= --characters= --complement"),
    "paste": ReaderSpec("-s -d="),
    "join": ReaderSpec("-i -12aejtv="),
    "comm": ReaderSpec("-123i"),
    "column": ReaderSpec("-tx -sc="),
    "fold": ReaderSpec("-bs -w="),
    "fmt": ReaderSpec("-# -su -w="),
    "expand": ReaderSpec("-t="),
    "sort": ReaderSpec(
        "-bcCdfghiMnrRsuVz -kt= --reverse --unique --numeric-sort --human-numeric-sort "
        "--version-sort --stable --key= --field-separator="
    ),
    "uniq": ReaderSpec("-cdDiu -fsw= --count --repeated --unique", most=1),
    "diff": ReaderSpec(
        "-abBciNpqrstuwy -UCWxI= --brief --recursive --unified --color --side-by-side --exclude= "
        "--ignore-all-space --suppress-common-lines --strip-trailing-cr --label="
    ),
    "cmp": ReaderSpec("-bls -n="),
    "od": ReaderSpec("-abcdovx -AjNt="),
    "xxd": ReaderSpec("-u -cgls=", most=1),
    "hexdump": ReaderSpec("-bcCdovx -ns="),
    "strings": ReaderSpec("-a -n="),
    "base64": ReaderSpec("-dD -w= --decode"),
    "grep": _GREP,
    "egrep": _GREP,
    "fgrep": _GREP,
    "rg": ReaderSpec(
        "-aFHiIlLcnNoPpqsSuUvwx0. -ABCegmMtTrjd= -f< --color= --glob= --iglob= --type= "
        "--type-not= --regexp= --max-count= --max-columns= --max-depth= --context= --replace= "
        "--after-context= --before-context= --sort= --files --files-with-matches --count "
        "--files-without-match --count-matches --fixed-strings --ignore-case --smart-case "
        "--case-sensitive --word-regexp --invert-match --line-number --no-line-number --heading "
        "--no-heading --with-filename --no-filename --only-matching --multiline --pcre2 --json "
        "--multiline-dotall --hidden --no-ignore --follow --null --quiet --column --vimgrep "
        "--stats --trim --text --no-messages --type-list --max-filesize= --no-config"
    ),
    "sed": ReaderSpec("-nErsuz -e= --quiet --silent --regexp-extended --expression="),
    **dict.fromkeys(("awk", "gawk", "mawk"), _AWK),
    "jq": ReaderSpec(
        "-acCejMnrRsS --raw-output --compact-output --slurp --sort-keys --null-input --raw-input "
        "--exit-status --tab --indent="
    ),
    "tr": ReaderSpec("-cCdst", "text"),
    "seq": ReaderSpec("-# -w -fs=", "text"),
    "date": ReaderSpec("-uR -I? -dv= --utc --iso-8601 --rfc-3339= --date=", "text"),
    "uname": ReaderSpec("-amnoprsv", "text"),
    "hostname": ReaderSpec("-s", "text", most=0),
    "id": ReaderSpec("-gGnru", "text"),
    "pwd": ReaderSpec("-LP", "text"),
    "which": ReaderSpec("-as", "text"),
    "type": ReaderSpec("-afpPt", "text"),
    "free": ReaderSpec("-bghkm", "text"),
    "getconf": ReaderSpec("", "text"),
    "ss": ReaderSpec("-46aHlnpstuwx", "text", most=0),
    "pgrep": ReaderSpec("-fnox -u=", "text"),
    **dict.fromkeys(
        ("whoami", "nproc", "uptime", "arch", "groups", "locale", "sw_vers", "tty", "lscpu"),
        ReaderSpec("", "text", most=0),
    ),
}

# No argument makes these do more than print or wait.
INERT = frozenset({"echo", "true", "false", ":", "basename", "dirname", "sleep", "expr"})

# Not those that fetch or run a toolchain named by the project, as cargo, go and yarn do.
VERSIONS = frozenset(
    {"python", "python3", "node", "npm", "git", "ruby", "perl", "php", "gcc", "cc", "clang", "uv"}
    | {"make", "cmake", "java", "bash", "zsh", "docker", "curl", "tmux", *READERS}
)
