"""One prompt and its answer, without the screen."""
