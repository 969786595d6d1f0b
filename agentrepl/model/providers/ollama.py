"""Asks Ollama for a model's window, which its compatible APIs do not give.

Ollama cuts a longer prompt without a word, so the window has to be known before the first request.
"""

from agentrepl.core.json_data import as_count
from agentrepl.model.providers.openai.encoding import objects_in
from agentrepl.model.transport import Transport

_OWN_API = "/../api"  # beside /v1
_LOADING_SECONDS = 600.0


async def loaded_window(transport: Transport, model_id: str) -> int | None:
    """Load a model, as its first request would, and return the window that it was given.

    Only a loaded model has one, as it depends on the machine's memory. Raises `ModelError`.
    """
    await transport.get_json(f"{_OWN_API}/generate", {"model": model_id}, _LOADING_SECONDS)
    names = model_id.lower(), f"{model_id.lower()}:latest"
    running = await transport.get_json(f"{_OWN_API}/ps")
    for entry in objects_in(running.get("models") if isinstance(running, dict) else None):
        match entry:
            case {"name": str(name), "context_length": int(window)} if name.lower() in names:
                return window if as_count(window) > 1 else None
    return None
