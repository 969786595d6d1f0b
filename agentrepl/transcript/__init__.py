"""Events folded into the items that a reader sees."""
