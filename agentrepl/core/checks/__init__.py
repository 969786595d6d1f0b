"""Reads what test runners, type checkers, linters and compilers print.

A command's output goes into `registry.parse_checks`, and a `calls.Check` comes out for each tool
that is recognised in it: a tally, and the failures with their files and lines. Start there.

- `parser` defines a `Parser`, and the `Lines` that it searches.
- Every other module is one tool's parser, listed in `registry.PARSERS`.

A tool is recognised by its output and not by the command, so `make test` works, but a command
such as `cat` has run none. A parser returns None unless it sees a line that only its tool prints.
Parsing takes linear time but may take a second, so call it in a thread. The first frame does not
import this package.
"""
