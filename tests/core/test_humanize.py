from agentrepl.core.humanize import duration, plural, size


def test_durations_change_unit_without_an_impossible_figure():
    seconds = [0, 0.012, 0.0996, 0.2, 59.94, 59.96, 65, 3599.7, 7380]
    expected = ["0ms", "12ms", "0.1s", "0.2s", "59.9s", "1m 00s", "1m 05s", "1h 00m", "2h 03m"]
    assert list(map(duration, seconds)) == expected


def test_sizes_keep_a_decimal_only_when_small():
    sizes = [0, 1023, 1024, 1536, 2**20 - 1, 16 * 2**20]
    assert list(map(size, sizes)) == ["0 B", "1023 B", "1 KB", "1.5 KB", "1 MB", "16 MB"]


def test_plurals():
    counts = [(1, "file"), (0, "file"), (1200, "match"), (2, "entry"), (2, "key")]
    expected = ["1 file", "0 files", "1,200 matches", "2 entries", "2 keys"]
    assert [plural(*count) for count in counts] == expected
