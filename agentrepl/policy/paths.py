"""Which places are protected from writing, and which are likely to hold secrets."""

import os
import re
from pathlib import Path

from agentrepl.folders import config_folder, state_folder
from agentrepl.tools.workspace import Workspace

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
    *(".mozilla", ".config/google-chrome", ".config/chromium"),
)
_SECRET_NAME = re.compile(
    r"""
    (?!.*\.(example|sample|template|dist|defaults?|pub|md|ts|js|py)$)
    ( \.env([._-].*)? | .+\.env | \.envrc | \.dev\.vars
    | id_(rsa|dsa|ecdsa|ed25519).* | .+\.(pem|key|p12|pfx|p8|ppk|jks|keystore|kdbx|tfstate)
    | [._]netrc | \.pgpass | \.pypirc | \.git-credentials | \.htpasswd | \.vault-token
    | \.npmrc | (terraform|secrets?|.+\.auto)\.tfvars | .+\.tfstate\.backup
    | \.?(credentials|secrets?)\.(json|ya?ml|toml|ini) | (service[-_]account|client_secret).*\.json
    )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_PROCESS_SECRET = re.compile(r"/proc/.+/(environ|mem|cmdline)")
_SECRET_ENDINGS = ("/.aws/credentials", "/.kube/config", "/.docker/config.json")
_GUARDED_NAMES = frozenset((*PROTECTED_NAMES, *_START_UP_NAMES))


def protected_paths(workspace: Workspace) -> tuple[Path, ...]:
    """Resolved files and folders whose content decides what runs later. Some may not exist."""
    data = os.environ.get("XDG_DATA_HOME", "")
    data_folder = Path(data if os.path.isabs(data) else Path.home() / ".local/share", "agentrepl")
    return _resolved(
        *(workspace.root / name for name in (*PROTECTED_NAMES, ".envrc")),
        *(config_folder(), state_folder(), data_folder),
        *(Path.home() / name for name in _PROTECTED_AT_HOME),
    )


def home_secrets() -> tuple[Path, ...]:
    """Resolved files and folders in the home folder that hold keys. Some may not exist."""
    return _resolved(*(Path.home() / name for name in _SECRET_AT_HOME))


def has_protected_name(path: Path) -> bool:
    return not _GUARDED_NAMES.isdisjoint(part.lower() for part in path.parts)


def is_secret(path: str) -> bool:
    """Whether a resolved path looks secret by its name. A folder named `.env` is a virtualenv."""
    if _SECRET_NAME.fullmatch(path.rpartition("/")[2]):
        return not os.path.isdir(path)
    if path.startswith("/proc/"):
        return bool(_PROCESS_SECRET.fullmatch(path))
    return path.endswith(_SECRET_ENDINGS)


def as_prefixes(places: tuple[Path, ...]) -> tuple[str, ...]:
    return tuple(f"{place}/".lower() for place in places)


def is_under(path: str, prefixes: tuple[str, ...]) -> bool:
    """Case is ignored, as the usual file system of macOS ignores it."""
    return f"{path}/".lower().startswith(prefixes)


def _resolved(*paths: Path) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))
