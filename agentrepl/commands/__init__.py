"""Commands that work in every layout. `registry` lists them."""
