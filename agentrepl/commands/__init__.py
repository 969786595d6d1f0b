"""Commands that work in every layout. Each module has one function that lists its own."""
