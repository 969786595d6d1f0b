"""What a shell command would do, found without running it. No rule or mode is known here."""
