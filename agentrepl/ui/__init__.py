"""The prompt_toolkit application. `app` is what the first frame needs, `attaching` the rest."""
