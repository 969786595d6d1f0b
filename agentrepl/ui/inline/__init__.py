"""`--inline`: what is final is printed for good, above a live area."""
