"""Defines what a call will do, which a tool declares and the policy and undo go by."""

from pathlib import Path

from agentrepl.core.frozen import frozen


@frozen(kw_only=True)
class Effects:
    """Declares what a call will do to the world. Paths are resolved."""

    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    runs: str | None = None  # a shell command
    time_limit_seconds: float | None = None  # after which the command is stopped
    moves_at_limit: bool = False  # or it is moved to the background then
    input_to: str = ""  # the job that `runs` is typed into, which may take it as a command
    is_background: bool = False  # the command outlives the call
    fetches: tuple[str, ...] = ()  # URLs
    server: str | None = None  # an MCP server that is called, and may do anything
    connects: str = ""  # the host and port that a sandboxed command is connecting to
    reaches: str = ""  # where a fetch or connection leads, if that is not a public address
    leaves_sandbox: bool = False  # the command is to run outside it, where there is one
    chooses: str = ""  # the name of the subagent that it starts, or of the skill that it loads

    @property
    def only_reads(self) -> bool:
        return self.spares_files and not (self.fetches or self.connects)

    @property
    def spares_files(self) -> bool:
        """Tell whether the call is certain to change no file."""
        return not self.writes and self.runs is None and self.server is None


@frozen(kw_only=True)
class FileImpact:
    """Lists what a command is seen to do to files, so undo knows what to save.

    Paths are resolved.
    """

    deletes: tuple[Path, ...] = ()
    overwrites: tuple[Path, ...] = ()
    alters: tuple[Path, ...] = ()  # it makes them, adds to them or changes their mode
    mentions: tuple[Path, ...] = ()  # they are arguments of a program that is not known
    sweeps: tuple[Path, ...] = ()  # it deletes the ignored files in these folders
    copies: tuple[Path, ...] = ()  # it makes these from files that it names
    early: tuple[Path, ...] = ()  # it writes these at once, and not after a part that may be slow
    command: str = ""  # its text, in which an inline script may name further paths
    folders: tuple[Path, ...] = ()  # its programs run in these
    is_exact: bool = False  # it changes nothing but the paths above
    may_move: bool = True  # it may move files in from places that it does not name
    pushes: bool = False
    installs: bool = False  # it adds or removes packages

    @property
    def writes(self) -> tuple[Path, ...]:
        return *self.overwrites, *self.alters
