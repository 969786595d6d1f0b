"""The command line, described once for the parsing, the completions and the manual."""
