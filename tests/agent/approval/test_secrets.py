import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallFinished
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from agentrepl.policy.secrets.guarded_files import GuardedFiles
from agentrepl.policy.secrets.redactor import MARKER
from tests.support.agent_rig import Rig, User
from tests.support.claude import claude_model
from tests.support.context import until
from tests.support.judging import policy_for
from tests.support.mock_api import Reply, Use
from tests.support.sandbox import skip_without_sandbox

OLD, NEW, STASHED = "oldLetters", "newLetters", "stashedLetters"
TOKEN = "dummy" + "0token" * 4
URL = f"https://me:{TOKEN}@git.invalid/a.git"
ROWS = "name,salary\nAda Dummy,1000\nBob Dummy,2000\n"
PRIVATE = (OLD, NEW, STASHED, TOKEN, "Dummy,", "staging-host")


def bash(command, **more):
    return Use("bash", {"command": command, **more})


def read(name):
    return Use("read", {"file_path": name})


def rules(**lists):
    return Permissions(RuleEntry(k, text, Origin.USER) for k in lists for text in lists[k])


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def git(root, *words):
    identity = ("-c", "user.name=A", "-c", "user.email=a@b.invalid")
    done = subprocess.run(["git", *identity, *words], cwd=root, check=True, capture_output=True)
    return done.stdout.decode().strip()


def settings(password):
    return f"HOST=staging-host\nDB_PASSWORD={password}\n"


@pytest.fixture
def repo(tmp_path):
    """A likely secret and a denied file, each with a history, a stash and a change."""
    git(tmp_path, "init", "-q")
    git(tmp_path, "config", "remote.origin.url", URL)
    for step, password in enumerate((OLD, NEW, STASHED, NEW + "Now")):
        put(tmp_path / ".env.staging", settings(password))
        put(tmp_path / "hr data/pëople.csv", ROWS + f"Cy Dummy,{step}\n")
        put(tmp_path / "app/main.py", f"step = {step}\n")
        if step < 2:
            git(tmp_path, "add", "-A")
            git(tmp_path, "commit", "-qm", f"Step {step}")
        elif step == 2:
            git(tmp_path, "stash", "-q")
    return tmp_path


@pytest.fixture
def run(start, api):
    """Runs the calls, and returns their results once it is seen that none of `absent` got out."""

    async def run(*calls, absent=PRIVATE, **options):
        options.setdefault("permissions", rules(deny=["read(pëople.csv)"]))
        async with start(Reply(*calls), Reply("."), **options) as rig:
            await rig.ask()
        out = repr([event for event in rig.events if event.is_durable]) + repr(api.requests)
        assert [secret for secret in absent if secret in out] == []
        return rig.results

    return run


@pytest.fixture
def sandbox():
    skip_without_sandbox()


WITH_HEADERS = [
    "git diff",
    "git diff --color",
    "git diff -U0 --no-prefix",
    "git diff --word-diff",
    "git diff --color-words",
    "git diff -R HEAD~1",
    "git log -p",
    "git log -p --graph --oneline --all",
    "git show",
    "git show stash",
    "git stash show -p",
    "cd app && git diff",
    "git -C app log -p",
    "git log -p | head -100",
]


@pytest.mark.parametrize("command", WITH_HEADERS)
async def test_a_diff_keeps_ordinary_files_and_withholds_guarded_ones(repo, run, command):
    [result] = await run(bash(command))
    assert result.status is Status.SUCCEEDED and "step = " in result.text
    note = result.text[result.text.index("[Withheld: ") :]
    assert ".env.staging" in note and "pëople.csv" in note


async def test_a_diff_names_the_setting_that_changed(repo, run):
    [result] = await run(bash("git diff; echo ' after'"))
    old, new = re.findall(r"^[-+]DB_PASSWORD=(.*)", result.text, re.MULTILINE)
    assert old != new and MARKER.fullmatch(old) and "\n after\n" in result.text


@pytest.mark.parametrize(
    "command",
    [
        "git log -p | grep -i -e password -e dummy",
        "git diff | grep '^[+-]'",
        "git stash show -p | tail -n +5",
        "git log -p | cat -n",
        "git grep -h -e old -e zzz HEAD~1",
        "git grep -n stashed stash",
        "git show {blob}",
        "git cat-file -p {blob}",
    ],
)
async def test_history_is_withheld_where_no_header_names_the_file(repo, run, command):
    blob = git(repo, "rev-parse", "HEAD~1:.env.staging")
    denied = [] if command.startswith("git grep") else ["read(pëople.csv)"]
    [result] = await run(bash(command.format(blob=blob)), permissions=rules(deny=denied))
    assert result.status is Status.SUCCEEDED and "[Withheld: " in result.text


@pytest.mark.parametrize(
    "command", ["git blame .env.staging", "git show HEAD:.env.staging", "git grep -i dummy"]
)
async def test_git_does_not_run_unasked_on_a_guarded_file(repo, run, command):
    [result] = await run(bash(command))
    assert result.status is Status.BLOCKED


async def test_a_deleted_or_renamed_secret_stays_withheld(repo, run):
    git(repo, "mv", ".env.staging", "notes")
    put(repo / "notes", settings(NEW) + "A=1\n")
    git(repo, "commit", "-qam", "Move")
    results = await run(bash("git show -M"), bash("git log -p HEAD~1 | grep PASS"))
    assert all("[Withheld: " in result.text for result in results)


async def test_a_workspace_inside_the_repository_is_covered(repo, api):
    api.add(Reply(bash("git diff"), bash("git log -p | grep PASS")), Reply("."))
    async with Rig(claude_model(DEFAULT_MODEL, base_url=api.url), repo / "app") as rig:
        await rig.ask()
    assert all("[Withheld: " in result.text for result in rig.results)
    assert NEW not in repr(rig.results) and OLD not in repr(rig.results)


async def test_an_approved_command_shows_only_what_it_was_seen_to_read(repo, run):
    [result] = await run(bash("git add -A && git diff --cached"), user=User(True))
    assert "+step = 3" in result.text


@pytest.mark.parametrize(
    "call",
    [
        bash("git remote -v"),
        bash("git remote get-url origin | cut -d@ -f1"),
        bash("git config --get remote.origin.url"),
        bash("grep --color=always 0token .git/config"),
        read(".git/config"),
        Use("grep", {"pattern": "url", "path": ".git/config"}),
    ],
)
async def test_a_token_in_a_remotes_url_is_withheld(repo, run, call):
    [result] = await run(call)
    assert "https://me:[withheld:" in result.text and "[Withheld: " in result.text


async def test_a_search_withholds_a_secret_that_its_check_did_not_reach(tmp_path, run):
    put(tmp_path / "node_modules/a/.env", settings(NEW))
    put(tmp_path / "a.py", "PASSWORD = None\n")
    [result] = await run(bash("grep -rn -B1 PASSWORD ."))
    assert "a.py:1:PASSWORD = None" in result.text and ".env:2:[withheld:" in result.text


@pytest.mark.skipif(not shutil.which("ps"), reason="there is no ps")
async def test_a_password_among_a_processs_arguments_is_withheld(run):
    argv = ["sh", "-c", "read line", "--password", NEW]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as child:
        [result] = await run(bash(f"ps -o args -p {child.pid}"))
    assert "--password [withheld:" in result.text


async def test_a_link_with_a_secrets_name_gives_its_values_away_to_nobody(tmp_path, run):
    put(tmp_path / "local.conf", f"API_KEY={TOKEN}\n")
    (tmp_path / ".env").symlink_to("local.conf")
    [result] = await run(read(".env"))
    assert "API_KEY=[withheld:" in result.text


async def test_a_saved_output_is_masked_too(repo, start):
    put(repo / "app/main.py", "".join(f"line {number}\n" for number in range(9000)))
    async with start(Reply(bash("git diff; git remote -v")), Reply(".")) as rig:
        await rig.ask()
        saved = Path(rig.results[0].output_file).read_text()
    assert "line 4000" in saved and not any(secret in saved for secret in (NEW, TOKEN))


async def test_a_command_does_not_copy_the_markers_of_a_saved_output(repo, start, api):
    put(repo / "app/main.py", "line\n" * 9000)
    denied = rules(deny=["read(*.csv)"])
    async with start(
        Reply(bash("git diff")), Reply("."), mode=Mode.BYPASS, permissions=denied
    ) as rig:
        await rig.ask()
        saved = rig.results[0].output_file
        api.add(Reply(bash(f"cp {saved} copy"), bash(f"wc -l {saved}")), Reply("."))
        await rig.ask()
    assert [result.status for result in rig.results[1:]] == [Status.FAILED, Status.SUCCEEDED]
    assert not (repo / "copy").exists()


async def test_a_diff_that_goes_to_a_file_is_whole_there_and_masked_when_read(repo, run):
    _, result = await run(bash("git diff > all.patch"), read("all.patch"), user=User(True))
    assert "\t+step = 3" in result.text and "[Withheld: " in result.text
    assert (repo / "all.patch").read_text().strip() == git(repo, "diff")


async def test_a_background_job_is_masked(repo, start):
    first = Reply(bash("git diff; git remote -v", run_in_background=True))
    second = Reply(Use("bash_output", {"id": "job1"}))
    async with start(first, Reply("."), second, Reply(".")) as rig:
        rig.agent.stop_waking()
        await rig.ask()
        await until(lambda: not rig.agent._services.state.jobs["job1"].is_running)
        await rig.ask()
    text = rig.results[1].text
    assert "[Withheld: " in text and NEW not in text and TOKEN not in text


@pytest.mark.parametrize("call", [read(".env"), bash("cat .env"), bash("printenv A_TOKEN")])
@pytest.mark.parametrize("by", ["user", "rule"])
async def test_a_read_that_was_allowed_is_not_masked(tmp_path, run, monkeypatch, call, by):
    put(tmp_path / ".env", f"REMOTE={URL}\n")
    monkeypatch.setenv("A_TOKEN", URL)
    allowed = ["read(/.env)", "bash(printenv *)"] if by == "rule" else []
    [result] = await run(call, absent=(), user=User(True), permissions=rules(allow=allowed))
    assert URL in result.text


async def test_ordinary_code_is_read_as_it_is(tmp_path, run):
    put(tmp_path / ".env", "MODE=production\nDB_PASSWORD=postgres\nAPI_KEY=your-key-here\n")
    code = (
        'MODE=production\npassword = "postgres"\nAPI_KEY = "your-key-here"\n'
        'token = "abc123def456gh"\n'
        'url = f"https://{user}:{password}@host/?token={token}"\n'
        "DB = 'postgres://user:password@localhost ssh://git@host https://x:${T}@host'\n"
    )
    put(tmp_path / "a.py", code)
    results = await run(read("a.py"), bash("cat a.py"), absent=())
    assert [result.shown for result in results] == [code, code]


async def attempt(start, api, make_call):
    """Reads a file with a masked value, then makes a call that has the value's marker."""
    async with start(Reply(read("a.py")), Reply("."), mode=Mode.BYPASS) as rig:
        await rig.ask()
        [marker] = MARKER.findall(rig.results[0].text)
        api.add(Reply(make_call(marker)), Reply("."))
        await rig.ask()
    assert TOKEN not in repr(rig.of(CallFinished)) + repr(api.requests)
    return rig.results[1]


@pytest.mark.parametrize("name", ["write", "edit", "multi_edit"])
async def test_an_edit_that_keeps_a_marker_keeps_the_real_value(tmp_path, start, api, name):
    put(tmp_path / "a.py", f"url = '{URL}'\n")

    def make_call(marker):
        old, new = (f"{word} = '{URL.replace(TOKEN, marker)}'\n" for word in ("url", "remote"))
        edit = {"old_string": old, "new_string": new}
        arguments = {"write": {"content": new}, "edit": edit, "multi_edit": {"edits": [edit]}}
        return Use(name, {"file_path": "a.py", **arguments[name]})

    assert (await attempt(start, api, make_call)).status is Status.SUCCEEDED
    assert (tmp_path / "a.py").read_text() == f"remote = '{URL}'\n"


@pytest.mark.parametrize(
    "make_call",
    [
        lambda marker: Use("write", {"file_path": "b.py", "content": marker}),
        lambda marker: bash(f"echo '{marker}' > b.py"),
        lambda _: Use("write", {"file_path": "a.py", "content": "[withheld:" + "00000000]"}),
    ],
)
async def test_a_marker_is_written_nowhere_else(tmp_path, start, api, make_call):
    put(tmp_path / "a.py", URL)
    assert "marker" in (await attempt(start, api, make_call)).error
    assert os.listdir(tmp_path) == ["a.py"] and (tmp_path / "a.py").read_text() == URL


async def test_a_program_that_a_rule_allows_prints_no_secret(repo, run, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "variable" + TOKEN[5:])
    put(repo / "job", 'cat .env.staging hr*/*; . ./.env.staging; echo "$DB_PASSWORD $DEPLOY_TOKEN"')
    permissions = rules(allow=["bash(sh job)"], deny=["read(pëople.csv)"])
    absent = (*PRIVATE, "variable0")
    [result] = await run(bash("sh job"), permissions=permissions, absent=absent)
    assert result.status is Status.SUCCEEDED and "secrets of the environment" in result.text


@pytest.mark.parametrize("mode", [Mode.AUTO, Mode.BYPASS])
async def test_a_program_prints_no_committed_version_of_a_denied_file(repo, sandbox, run, mode):
    git(repo, "rm", "-qf", "hr data/pëople.csv")
    put(repo / "job", "for at in HEAD HEAD~1 stash; do git show $at:hr\\ data/pëople.csv; done")
    [result] = await run(bash("sh job; git show HEAD:app/main.py"), mode=mode)
    assert "step = 1" in result.text and "lines of hr data/pëople.csv" in result.text


def test_gits_history_is_read_again_only_when_more_may_be_guarded(repo):
    files = GuardedFiles(policy_for(repo))
    first = files.history(repo)
    files = GuardedFiles(policy_for(repo, allow=["bash(ls)"]), files)
    assert files.history(repo) is first and list(first) == [repo / ".env.staging"]
    files = GuardedFiles(policy_for(repo, deny=["read(*.csv)"]), files)
    assert len(files.history(repo)[repo / "hr data/pëople.csv"]) == 3


async def test_a_program_runs_though_gits_history_cannot_be_read(repo, run):
    put(repo / ".git/index", "damaged")
    put(repo / "job", "echo ran")
    results = await run(bash("sh job"), bash("sh job"), mode=Mode.BYPASS)
    assert all(each.text.startswith("ran") for each in results)
    assert ["may not be withheld" in each.text for each in results] == [True, False]


async def test_a_version_that_was_seen_stays_masked_once_git_fails(repo, run):
    git(repo, "rm", "-qf", "hr data/pëople.csv")
    put(repo / "job", "git show HEAD:hr\\ data/pëople.csv; echo damaged > .git/index")
    results = await run(bash("sh job"), bash("sh job"), mode=Mode.BYPASS)
    assert all("lines of hr data/pëople.csv" in each.text for each in results)


def test_a_version_is_found_once_it_is_staged(repo):
    files = GuardedFiles(policy_for(repo, deny=["read(*.csv)"]))
    files.history(repo)
    put(repo / "new.csv", "staged")
    git(repo, "add", "new.csv")
    assert files.history(repo)[repo / "new.csv"] == [b"staged"]


@pytest.mark.parametrize("rule", ["pëople.csv", "*.csv", "hr data/**", "/hr data/", "**/hr*/*"])
async def test_the_sandbox_hides_what_a_rule_denies(repo, sandbox, run, rule):
    put(repo / "job", "cat hr*/* | wc -c; mv hr* moved; rm -rf hr*; echo x > hr*/pëople.csv; true")
    options = {"mode": Mode.AUTO, "permissions": rules(deny=[f"read({rule})"])}
    [result] = await run(bash("sh job"), **options)
    assert "0" in result.text.splitlines() and "showed these as empty: hr data" in result.text
    assert (repo / "hr data/pëople.csv").read_text().startswith(ROWS)


async def test_the_sandbox_hides_a_new_file_and_one_outside(tmp_path, sandbox, run):
    put(Path.home() / "notes/a", ROWS)
    put(tmp_path / "make", "mkdir -p a/node_modules/b; echo text > a/node_modules/b/c.csv")
    put(tmp_path / "job", "cat ~/notes/a a/*/b/c.csv 2>/dev/null | wc -c")
    permissions = rules(deny=["read(~/notes/**)", "read(*.csv)"])
    results = await run(bash("sh make"), bash("sh job"), mode=Mode.AUTO, permissions=permissions)
    assert results[1].text.startswith("0\n")


async def test_the_sandbox_shows_a_file_that_the_user_was_asked_about(repo, sandbox, run):
    put(repo / "job", 'cat "$1"')
    options = {"mode": Mode.AUTO, "permissions": rules(ask=["read(hr data/)"]), "user": User(True)}
    [result] = await run(bash("sh job 'hr data/pëople.csv'"), absent=(), **options)
    assert ROWS in result.text


async def test_in_the_sandbox_a_program_uses_a_secret_without_showing_it(repo, sandbox, run):
    put(repo / "job", '. ./.env.staging; echo "${#DB_PASSWORD} $DB_PASSWORD"; cat .env.staging')
    results = await run(bash("sh job"), bash("git diff"), mode=Mode.AUTO)
    assert results[0].text.startswith("13 [withheld:") and "+step = 3" in results[1].text
