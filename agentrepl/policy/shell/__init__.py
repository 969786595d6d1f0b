"""Works out what a shell command may do, without running it. Text comes in, and `Act`s go out.

Start with `interpreter.analyze_command`. `parser` builds the tree that `syntax` defines, and the
interpreter follows it as bash would, expanding `words` and a few `substitutions`. Each simple
command goes to `programs`, which sees through wrappers and asks `readers`, `listings`, `git` or
`find` to prove that it only reads. Failing that, `writers` says what it is known to change.
`options` has the table of readers, `acts` defines the result, and `exports` allows for what earlier
commands exported. `trees` lists the files that a recursive search would read.

Only a proof makes an act harmless: unknown syntax or an unlisted option raises `Unproven`. A guess
can only tighten a decision. Nothing here knows the rules or the mode.
"""
