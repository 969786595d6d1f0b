"""A scrollback for an emulated screen."""


def keep_history(screen):
    """Returns a list that gains each line that scrolls off the top."""
    lines = []

    class _Buffer(type(screen.buffer)):
        def __setitem__(self, y, row):
            if y == 0 and 0 in self and row is self.get(1):
                lines.append("".join(self[0][x].data for x in range(screen.columns)).rstrip())
            super().__setitem__(y, row)

    screen.buffer = _Buffer(screen.buffer.default_factory, screen.buffer)
    return lines
