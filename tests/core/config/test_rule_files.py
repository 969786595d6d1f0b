import errno
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrepl.core.config.loading import load, trust_store
from agentrepl.core.config.rule_files import ProjectFile, UserFile
from agentrepl.core.config.trust import Trust
from agentrepl.core.runtime.errors import UsageError
from tests.support.settings_files import project_file, save, user_file

RULE = "bash(make *)"
THEIRS = 'mode = "bypass"\n[permissions]\nallow = ["bash"]\n'
VERSION_1 = (
    '{"version": 1, "project": "/home/ada/shop", "rules": ["bash(make *)"], "sha256": '
    '"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}'
)


@pytest.fixture
def project(tmp_path):
    return ProjectFile(tmp_path, trust_store())


def trust(folder):
    trust_store().put(folder, Trust.of(load(folder).untrusted[0].text))


def allowed(folder):
    return load(folder).settings.permissions.allow


def test_a_first_rule_makes_the_file_and_works_next_time(project, tmp_path):
    project.allow([RULE])
    assert project.path.read_text() == '[permissions]\nallow = ["bash(make *)"]\n'
    assert (allowed(tmp_path), load(tmp_path).notices) == ((RULE,), ())


@pytest.mark.parametrize(
    "text",
    [
        "# mine",
        "# mine\n[ui]\nmouse = false",
        "# mine\npermissions.deny = ['edit']\n[ui]\n",
        "permissions = { deny = ['edit'] }  # mine\n",
        "[permissions]\nallow = 'read'  # mine\n",
        "[permissions]\nallow = [\n  'read'  # mine\n]\n[ui]\n",
        "[tools.a]\n[permissions]\n# mine\nallow = []\n[tools.b]\n",
    ],
)
def test_a_rule_goes_in_and_out_of_any_shape_of_file(project, tmp_path, text):
    project_file(tmp_path, text)
    before = load(tmp_path).settings
    odd = "bash(echo \"é\" '\\' *)"
    project.allow([odd])
    assert allowed(tmp_path) == (odd,)
    project.remove("allow", odd)
    assert load(tmp_path).settings == before
    assert "# mine" in project.path.read_text()


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["\ufeff", ""])
def test_the_encoding_mark_line_ends_and_mode_survive(project, tmp_path, codec, mark):
    mark = "\ufeff" if codec == "utf-32-le" else mark
    text = mark + "# é\r\n[permissions]\r\nallow = [\r\n  'read',  # why\r\n{}]\r\n"
    project_file(tmp_path, text.format("").encode(codec)).chmod(0o640)
    trust(tmp_path)
    project.allow([RULE])
    assert project.path.read_bytes() == text.format(f'  "{RULE}",\r\n').encode(codec)
    assert project.path.stat().st_mode & 0o777 == 0o640
    assert allowed(tmp_path) == ("read", RULE)


def test_instances_that_save_together_keep_every_rule_and_the_link(project, tmp_path):
    real = save(tmp_path / "dotfiles/shop.toml", '# mine\nmodel = "m"\n')
    project.path.parent.mkdir()
    project.path.symlink_to(real)
    trust(tmp_path)
    rules, together = [f"bash(make {n})" for n in range(8)], threading.Barrier(8)

    def press(rule):
        together.wait()
        ProjectFile(tmp_path, trust_store()).allow([rule])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(press, rules))
    assert (sorted(allowed(tmp_path)), load(tmp_path).settings.model) == (rules, "m")
    assert project.path.is_symlink() and real.read_text().startswith("# mine\n")


def test_a_full_disk_leaves_the_file_and_its_trust(project, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    project_file(tmp_path, THEIRS)
    trust(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match=r"config\.toml cannot be written: No space"):
        project.allow([RULE])
    assert (os.listdir(project.path.parent), allowed(tmp_path)) == (["config.toml"], ("bash",))


@pytest.mark.parametrize("text", ['model = "open', "permissions = 3"])
def test_a_file_with_a_mistake_is_never_overwritten(project, tmp_path, text):
    project_file(tmp_path, text)
    with pytest.raises(UsageError, match="line 1"):
        project.allow([RULE])
    assert project.path.read_text() == text


def test_a_project_cannot_lead_a_saved_rule_into_the_users_file(project):
    mine = user_file("# mine")
    project.path.parent.symlink_to(mine.parent)
    with pytest.raises(UsageError, match="your own settings"):
        project.allow([RULE])
    assert mine.read_text() == "# mine"


def test_a_rule_is_removed_from_the_users_file():
    path = user_file("[permissions]\ndeny = [\n  # no\n  'edit',\n  'bash',  # never\n]\n")
    UserFile(path).remove("deny", "edit")
    assert path.read_text() == "[permissions]\ndeny = [\n  # no\n  'bash',  # never\n]\n"


@pytest.mark.parametrize("was_trusted", [True, False])
def test_saving_never_trusts_what_someone_else_wrote(project, tmp_path, was_trusted):
    if was_trusted:
        project.allow(["read"])
    project_file(tmp_path, THEIRS)
    project.allow([RULE])
    project.allow(["edit"])
    project.remove("allow", "edit")
    loaded = load(tmp_path)
    assert (loaded.settings.mode, allowed(tmp_path)) == (None, (RULE,))
    assert loaded.untrusted
    project_file(tmp_path, THEIRS.replace("bash", "edit"))
    assert allowed(tmp_path) == ()


def test_trust_is_for_one_real_folder_and_one_content(tmp_path):
    for name in "ab":
        project_file(tmp_path / name, THEIRS)
    (tmp_path / "link").symlink_to("a")
    trust(tmp_path / "a")
    assert [allowed(tmp_path / name) for name in ("a", "link", "b")] == [("bash",), ("bash",), ()]
    project_file(tmp_path / "a", THEIRS + "notify = 'edit'")
    assert allowed(tmp_path / "a") == ()


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (VERSION_1, Trust(Trust.of("").digest, (RULE,))),
        (VERSION_1.replace('"version": 1', '"version": 2'), Trust()),
        (VERSION_1[:-9], Trust()),
    ],
)
def test_a_stored_record_is_understood_or_trusts_nothing(tmp_path, record, expected):
    store = trust_store()
    store.put(tmp_path, Trust("other"))
    [path] = store.folder.iterdir()
    assert json.loads(path.read_text()).keys() == json.loads(VERSION_1).keys()
    path.write_text(record)
    assert store.get(tmp_path) == expected
