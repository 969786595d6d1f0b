"""Knows which places are protected from writing, and which are likely to hold secrets."""

import contextlib
import os
import re
from pathlib import Path

from agentrepl.core.config.discovery import CLAUDE_FILES, rule_files
from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.folders import config_folder, data_folder, mcp_tokens_folder, state_folder
from agentrepl.core.fs.workspace import Workspace, folded
from agentrepl.core.regex import lazy_regex

PROTECTED_NAMES = (".git", ".agentrepl")  # at any depth
_START_UP_NAMES = (
    *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc"),
    *(".envrc", ".gitconfig"),
)
_PROTECTED_AT_HOME = (
    *_START_UP_NAMES,
    *(".ssh", ".config/fish", ".config/git", ".config/autostart", ".config/systemd"),
    "Library/LaunchAgents",
)
_SECRET_AT_HOME = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".password-store"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token"),
    *(".config/gcloud", ".config/gh", ".config/op", ".config/anthropic", ".anthropic"),
    *(".cargo/credentials.toml", ".gem/credentials", ".terraform.d/credentials.tfrc.json"),
    *(".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json"),
    *(".bash_history", ".zsh_history", ".local/share/keyrings", "Library/Keychains"),
    *(".mozilla", ".config/google-chrome", ".config/chromium", ".zsh_sessions", "Library/Cookies"),
    *(f"Library/Application Support/{name}" for name in ("Firefox", "Google/Chrome", "Chromium")),
)
# They move some of the above elsewhere.
_SECRET_VARIABLES = (
    *("ANTHROPIC_CONFIG_DIR", "ANTHROPIC_IDENTITY_TOKEN_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
)
_SECRET_NAME = lazy_regex(
    r"""
    (?!.*\.(example|sample|template|dist|defaults?|pub|md|ts|js|py)$)
    (?!(.*[._-])?(example|sample|template)\.tfvars(\.json)?$)
    ( \.env([._-].*)? | .+\.env | \.envrc | \.dev\.vars
    | id_(rsa|dsa|ecdsa|ed25519).* | .+\.(pem|key|p12|pfx|p8|ppk|jks|keystore|kdbx|tfstate)
    | [._]netrc | \.pgpass | \.pypirc | \.git-credentials | \.htpasswd | \.vault-token
    | \.npmrc | .+\.tfvars(\.json)? | .+\.tfstate\.backup | \.terraformrc | .+\.tfrc\.json
    | (.*[._-])?(credentials|secrets?)\.(json|ya?ml|toml|ini|properties|txt|csv) | \.secrets?
    | (.*[._-])?kubeconfig([._-][^.]*)?(\.(ya?ml|json|conf|bak))?(?<!\.go|\.rs|\.rb|\.sh|\.tf)
    | k3s\.yaml | \.dockercfg | \.dockerconfigjson
    | ((access|refresh|o?auth|api)[._-])?token\.(json|pickle|txt) | \.token
    | (.*[._-])?(service[-_]?account|client_secret|firebase-adminsdk).*\.json
    | (.*[._-])?(sa|gcp|gcs|gcloud)[._-]key\.json | .+_accesskeys\.csv
    | \.my\.cnf | \.s3cfg | \.boto | \.databrickscfg | \.sentryclirc | rclone\.conf | .+\.ovpn
    | \.vault[._-]pass(word)?(\.txt)? | (key|keystore|signing)\.properties | .+\.keytab
    )""",
    re.VERBOSE | re.DOTALL,
)
# Google names a service account's key after its project, so only the content tells.
_KEY_FILE = lazy_regex(rb'"type"\s*:\s*"(service_account|authorized_user)"')
_KEY_FIELD = lazy_regex(rb'"(private_key|refresh_token)"\s*:')
_MAX_KEY_FILE_BYTES = 8192
_PROCESS_SECRET = lazy_regex(r"/proc/.+/(environ|mem|cmdline)")
_SECRET_ENDINGS = ("/.aws/credentials", "/.kube/config", "/.docker/config.json")
_DATA_VOLUME = "/system/volumes/data/"  # macOS has /Users here too, with no link to resolve
_GUARDED_NAMES = frozenset((*PROTECTED_NAMES, *_START_UP_NAMES))


def protected_paths(workspace: Workspace) -> tuple[Path, ...]:
    """Return the resolved places whose content decides what runs later. Some may not exist."""
    return _resolved(
        *(each / name for each in workspace.folders for name in (*PROTECTED_NAMES, ".envrc")),
        *(file for each in workspace.folders for file in rule_files(each)),
        *(config_folder(), state_folder(), data_folder()),
        *(Path.home() / name for name in _PROTECTED_AT_HOME),
    )


def home_secrets() -> tuple[Path, ...]:
    """Return the user's resolved files and folders that hold keys. Some may not exist."""
    home, named = Path.home(), (Path(os.environ.get(name, "")) for name in _SECRET_VARIABLES)
    moved = (p for p in named if p.is_absolute() and not (home.is_relative_to(p) or _is_device(p)))
    return _resolved(*(home / name for name in _SECRET_AT_HOME), *moved, mcp_tokens_folder())


def comparable(path: str) -> str:
    """Return one form for every way in which macOS lets a resolved path be written."""
    path = folded(path)
    return path[len(_DATA_VOLUME) - 1 :] if path.startswith(_DATA_VOLUME) else path


def has_protected_name(path: Path) -> bool:
    """Tell whether a path is protected by a name in it, wherever it lies, as `.git` is."""
    parts = tuple(map(folded, path.parts))
    holds_rules = parts[-1:] == (".claude",) or any(parts[-2:] == f.parts for f in CLAUDE_FILES)
    return holds_rules or not _GUARDED_NAMES.isdisjoint(parts)


def is_secret(path: str) -> bool:
    """Tell whether a resolved path is a likely secret. A folder named `.env` is a virtualenv."""
    plain = folded(path)
    if _SECRET_NAME.fullmatch(plain.rpartition("/")[2]):
        return not os.path.isdir(path)
    if path.startswith("/proc/"):
        return bool(_PROCESS_SECRET.fullmatch(path))
    return plain.endswith(_SECRET_ENDINGS) or (plain.endswith(".json") and _is_key_file(path))


def _is_key_file(path: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if os.stat(path).st_size <= _MAX_KEY_FILE_BYTES:
            data = read_or_empty(path, _MAX_KEY_FILE_BYTES)
            return bool(_KEY_FILE.search(data) and _KEY_FIELD.search(data))
    return False


def as_prefixes(places: tuple[Path, ...]) -> tuple[str, ...]:
    """Prepare some places for `is_under`."""
    return tuple(comparable(f"{place}/") for place in places)


def is_under(path: str, prefixes: tuple[str, ...]) -> bool:
    return comparable(f"{path}/").startswith(prefixes)


def _is_device(path: Path) -> bool:
    return path.is_relative_to("/dev")  # /dev/null turns a program's file off


def _resolved(*paths: Path) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))
