"""Signs in to a server through the user's browser. The `mcp` package runs the flow and refreshes.

A request never starts the flow: only the user does, with `/mcp login`.
"""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from mcp.client.oauth import (
    Challenge,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from agentrepl.core.config.settings import McpSettings
from agentrepl.tools.mcp.declarations import ServerError, without_credentials
from agentrepl.tools.mcp.token_store import TokenStore


def may_sign_in(settings: McpSettings) -> bool:
    """Say whether a server is remote, and has no credentials of its own in its settings."""
    has_header = any(name.lower() == "authorization" for name in settings.headers)
    return bool(settings.url) and not has_header and "@" not in urlsplit(settings.url or "").netloc


async def authorizer(settings: McpSettings) -> UserAuth:
    """Return what adds the stored token to a server's requests. Raises `OAuthError`."""
    url, port = settings.url or "", settings.oauth_callback_port
    chosen = ServerSettings(
        scopes=settings.oauth_scopes or None,
        redirect_uri=f"http://localhost:{port}/callback" if port else None,
        allow_fixed_redirect_uri=bool(port),
    )

    def make(options: ServerSettings) -> UserAuth:
        app = OAuthApp("agentrepl", store=TokenStore(url), server_settings={url: options})
        return app.auth(url, user_id="local")

    if client_id := settings.oauth_client_id:
        issuer = (await make(chosen).discover()).authorization_server.issuer
        chosen = replace(chosen, client=RegisteredClient(issuer=issuer, client_id=client_id))
    return make(chosen)


async def sign_in(
    settings: McpSettings, challenge: Challenge | None, show_url: Callable[[str], None]
) -> None:
    """Run the flow, and store its tokens. `challenge` is the server's last refusal, if any.

    Raises `ServerError`.
    """

    async def open_url(url: str) -> None:
        show_url(url)
        await open_browser(url)

    _check(settings)
    try:
        await authorize_in_browser(await authorizer(settings), challenge, open_url=open_url)
    except (OAuthError, ValueError, OverflowError) as error:
        raise ServerError(describe(error)) from error


async def sign_out(settings: McpSettings) -> None:
    """Delete the stored tokens, and revoke them where that can be done. Raises `ServerError`."""
    _check(settings)
    url = settings.url or ""
    try:
        auth = await authorizer(settings)
    except (OAuthError, ValueError):  # a server that is down must not keep them here
        auth = OAuthApp("agentrepl", store=TokenStore(url)).auth(url, user_id="local")
    try:
        await auth.delete_tokens()
    except OAuthError as error:
        raise ServerError(describe(error)) from error


def _check(settings: McpSettings) -> None:
    if not may_sign_in(settings):
        own = "its settings give it credentials already" if settings.url else "it has no url"
        raise ServerError(own)


def describe(error: Exception) -> str:
    """Word a failure to authorize, as a clause for the user."""
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} takes only clients that are registered with it. Register one, and set "
            "oauth_client_id and oauth_callback_port, or put a token in the server's headers"
        )
    if isinstance(error, OAuthError) and error.reason == "insecure_server_url":
        return "a token is sent only over https, or to this machine"
    return " ".join(str(error).split())[:400].rstrip(".")


async def open_browser(url: str) -> None:
    """Open a page, if there is a browser. It cannot draw on our terminal, and outlives us."""
    environment = without_credentials(os.environ)
    environment.pop("TERM", None)  # or a text browser would be chosen, which nobody could see
    browser = await asyncio.to_thread(
        subprocess.Popen,
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )
    threading.Thread(target=browser.wait, daemon=True).start()
