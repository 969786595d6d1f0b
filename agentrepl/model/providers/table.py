"""Lists the built-in providers as rows, and works out a provider's address and key variable.

Nothing here touches the network or imports an adapter, so start-up may use it.
"""

import os
import re
from urllib.parse import urlsplit, urlunsplit

from attrs import evolve

from agentrepl.core.config.schema import SettingError
from agentrepl.core.config.settings import ApiName, ProviderSettings, Settings
from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.providers.claude.endpoints import is_usable_url

DEFAULT_PROVIDER = "anthropic"  # it has no row, as it has clouds, profiles and tokens besides a key

_URL_SHAPE = "look like https://HOST/v1 or http://HOST:PORT/v1"
_OLLAMA_PORT = 11434


@frozen(kw_only=True)
class ProviderRow:
    """Says where a provider is and how it differs. The defaults suit a server that is unknown."""

    api: ApiName = "chat"
    url: str = ""
    url_variable: str = ""
    key_variable: str = ""
    is_local: bool = False  # it runs on the user's machine as a rule, and needs no key
    has_ollama_api: bool = False  # which tells a loaded model's window

    reasoning_models: str = ""  # a pattern for the ids of those that take an effort
    efforts: tuple[str, ...] = ("low", "medium", "high")
    nests_effort: bool = False  # as `reasoning.effort`, in place of `reasoning_effort`
    needs_output_limit: bool = False  # its own is too low or too high, and it refuses none
    # A pattern for the ids of those that refuse `max_tokens` in the Chat Completions API, as
    # OpenAI's reasoning models do at Azure too. Some servers know no `max_completion_tokens`.
    completion_limit_models: str = r"(^|/)(gpt-([5-9]|[12]\d)|o\d)"
    takes_images: bool = True
    takes_pdfs: bool = False
    takes_cache_key: bool = False
    cache_mark_models: str = ""  # a pattern for the ids of those that cache only when asked
    needs_reasoning_field: str = ""  # in every message of the assistant, empty if need be
    needs_call_signature: bool = False
    refused_schema_keys: tuple[str, ...] = ()


BUILT_IN = {
    "openai": ProviderRow(
        api="responses",
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variable="OPENAI_API_KEY",
        reasoning_models=r"^(?!.*-chat)(gpt-([5-9]|\d\d)|gpt-oss|o\d|codex)",
        efforts=("low", "medium", "high", "xhigh"),
        takes_pdfs=True,
        takes_cache_key=True,
    ),
    "openrouter": ProviderRow(
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        reasoning_models=".",  # it leaves the effort out for a model that has none
        nests_effort=True,
        needs_output_limit=True,
        completion_limit_models="",
        takes_pdfs=True,
        cache_mark_models="^~?anthropic/",  # a tilde marks an alias for the latest of a family
    ),
    "gemini": ProviderRow(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        reasoning_models=r"gemini-(2\.5|[3-9])",
        needs_call_signature=True,
        refused_schema_keys=(
            "$schema",
            "additionalProperties",
            "propertyNames",
            "exclusiveMinimum",
            "exclusiveMaximum",
        ),
    ),
    "deepseek": ProviderRow(
        url="https://api.deepseek.com/v1",
        key_variable="DEEPSEEK_API_KEY",
        needs_output_limit=True,
        takes_images=False,
        needs_reasoning_field="reasoning_content",
    ),
    "ollama": ProviderRow(
        url=f"http://127.0.0.1:{_OLLAMA_PORT}/v1",
        url_variable="OLLAMA_HOST",
        key_variable="OLLAMA_API_KEY",
        is_local=True,
        has_ollama_api=True,
        reasoning_models="^gpt-oss",
        needs_output_limit=True,
        completion_limit_models="",
    ),
    "llamacpp": ProviderRow(
        url="http://127.0.0.1:8080/v1",
        url_variable="LLAMACPP_BASE_URL",
        key_variable="LLAMA_API_KEY",
        is_local=True,
        needs_output_limit=True,
    ),
}


@frozen
class Endpoint:
    """Holds one provider as the flags, the environment and the settings have it."""

    name: str
    row: ProviderRow
    settings: ProviderSettings
    url_source: str  # what to tell the user to check if the address is wrong
    needs_key: bool
    is_declared: bool  # in the settings

    @property
    def key(self) -> str:
        """Return the value of this provider's own variable. No other ever stands in for it."""
        return os.environ.get(self.row.key_variable, "").strip()

    @property
    def host(self) -> str:
        return urlsplit(self.row.url).netloc.rpartition("@")[2]

    @property
    def key_problem(self) -> str:
        """Return why no request can be sent with this key, or "" if one can."""
        key, variable = self.key, self.row.key_variable
        if self.needs_key and not key:
            return f"{self.name} needs a key, and {variable} is not set"
        if not (key.isascii() and key.isprintable()):
            return f"{variable} holds a line break or an unusual character"
        return ""


def matches(pattern: str, model_id: str) -> bool:
    """Return whether a row's pattern covers a model. An empty one covers none."""
    return bool(pattern and re.search(pattern, model_id))


def provider_names(settings: Settings) -> list[str]:
    """List every provider but the default one: those of the settings, and then the built-in."""
    return list(dict.fromkeys([*settings.providers, *BUILT_IN]))


def split_model(name: str, settings: Settings) -> tuple[str, str]:
    """Return a model's provider and its id there. A prefix counts only if it names a provider."""
    prefix, colon, model_id = name.partition(":")
    if colon and (prefix == DEFAULT_PROVIDER or prefix in provider_names(settings)):
        return prefix, model_id
    return DEFAULT_PROVIDER, name


def join_model(provider: str, model_id: str, settings: Settings) -> str:
    """Return the shortest name that `split_model` takes apart into these two.

    Raises `UsageError` if there is no id.
    """
    if not model_id:
        raise UsageError(f"Name a model after the colon, as in {provider}:MODEL.")
    is_bare = split_model(model_id, settings) == (provider, model_id)
    return model_id if is_bare else f"{provider}:{model_id}"


def find_endpoint(name: str, settings: Settings, base_url: str | None = None) -> Endpoint:
    """Lay `base_url`, the environment and the settings over a provider's row.

    Raises `UsageError`, or `SettingError` if the settings are to blame.
    """
    row, own = BUILT_IN.get(name, ProviderRow()), settings.providers.get(name, ProviderSettings())
    table = ("providers", name)
    if name == DEFAULT_PROVIDER:
        raise SettingError(table, "this provider is set by base_url, at the top, and by [api].")
    if not re.fullmatch(r"[\w-]+", name):
        raise SettingError(table, "a provider's name holds only letters, digits, - and _.")
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", own.key_env or "_"):
        raise SettingError((*table, "key_env"), "should be a variable's name, such as WORK_KEY.")
    from_environment = os.environ.get(row.url_variable, "").strip()
    if from_environment and row.url_variable == "OLLAMA_HOST":
        from_environment = _ollama_url(from_environment)
    url = base_url or from_environment or own.base_url or row.url
    if not url:
        raise SettingError(table, "this table needs a line that sets base_url.")
    if base_url or from_environment:
        source = "--base-url" if base_url else row.url_variable
        if not is_usable_url(url):
            raise UsageError(f"{source} must {_URL_SHAPE}.")
    elif not is_usable_url(url):
        raise SettingError((*table, "base_url"), f"should {_URL_SHAPE}.")
    else:
        source = (not own.base_url and row.url_variable) or f"base_url under [providers.{name}]"
    needs_key = bool(own.key_env) or (url == row.url and not row.is_local)
    row = evolve(
        row,
        api=own.api or row.api,
        url=_api_root(url),
        key_variable=own.key_env or row.key_variable,
    )
    return Endpoint(name, row, own, source, needs_key, name in settings.providers)


def _api_root(url: str) -> str:
    """Return the address that an API's paths are added to. One with no path gets the usual."""
    parts = urlsplit(url)
    path = re.sub(r"(/chat/completions|/responses|/messages)?/*$", "", parts.path, count=1)
    return urlunsplit(parts._replace(path=path or "/v1", fragment=""))


def _ollama_url(host: str) -> str:
    """Read OLLAMA_HOST as Ollama does: the scheme, the host and the port may each be missing."""
    if "://" not in host:
        authority, slash, path = host.partition("/")
        port = "" if re.search(r":\d+$", authority) else f":{_OLLAMA_PORT}"
        host = f"http://{authority}{port}{slash}{path}"
    host = re.sub(r"(?<=://)(0\.0\.0\.0)?(?=:\d)|(?<=://)0\.0\.0\.0", "127.0.0.1", host, count=1)
    return f"{host.rstrip('/').removesuffix('/v1')}/v1"
