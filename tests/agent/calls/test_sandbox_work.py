"""Real work in `auto`: servers, installs and commits. Every server is our own, on loopback."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path

import pytest

from agentrepl.core.approval import Answer
from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallStarted, ModelTold, NoteKind
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from agentrepl.policy.sandbox import proxy
from agentrepl.policy.sandbox.bubblewrap import Sandbox, sandbox_works
from agentrepl.policy.sandbox.namespace import loopback_listeners
from agentrepl.ui.questions.approval import about_call
from agentrepl.view.text.glyphs import UNICODE
from tests.support.agent_rig import User
from tests.support.context import until
from tests.support.mock_api import Reply, Use
from tests.support.settings_files import save

OK = Status.SUCCEEDED


def bash(command, **more):
    return Use("bash", {"command": command, **more})


def rules(**lists):
    return Permissions(RuleEntry(k, text, Origin.USER) for k in lists for text in lists[k])


@pytest.fixture(scope="module", autouse=True)
def _needs_a_sandbox(tmp_path_factory):
    with contextlib.closing(Sandbox(Workspace(tmp_path_factory.mktemp("probe")))) as sandbox:
        if problem := sandbox.problem() or "curl is missing" * (not shutil.which("curl")):
            pytest.skip(problem)


@pytest.fixture(autouse=True)
def _no_way_out(monkeypatch):
    """Names lead to loopback, but for those of `public.test`, which go to our own proxy."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    looked_up.clear()

    def look_up(host):
        looked_up.append(host)
        return (ip_address("127.0.0.1"),)

    monkeypatch.setattr(proxy, "look_up", look_up)


looked_up = []


@pytest.fixture
def work(start):
    """Run some calls in `auto`. A question past the given answers is refused."""

    async def work(*calls, answers=(), **more):
        user = User(*answers, *[False] * 9)
        async with start(Reply(*calls), Reply("."), mode=Mode.AUTO, user=user, **more) as rig:
            await rig.ask()
        return rig.results, user.requests

    return work


@pytest.fixture
def site(tmp_path_factory):
    """Serve a folder outside the sandbox, and note each request's line and headers."""
    folder, seen = tmp_path_factory.mktemp("site"), []

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(folder / path.rpartition("/")[2])

        def log_request(self, *_):
            seen.append((self.requestline, self.headers))

        def log_error(self, *_):
            pass

    (folder / "page").write_text("hello")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.seen, server.port = folder, seen, server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def public(site, monkeypatch):
    """Make every name count as public, and `site` the user's proxy, so that none is reached."""
    monkeypatch.setattr(proxy, "describe_private", lambda _: "")
    monkeypatch.setattr(proxy, "proxy_for", lambda _: f"http://me:pw@127.0.0.1:{site.port}")


async def test_pip_installs_from_a_local_index_after_one_question(work, site, tmp_path):
    pythons = (f"{folder}/python3" for folder in os.get_exec_path())
    ask = "import pip, sys; print(sys.executable)"  # the program itself, and no shim
    has_pip = (
        subprocess.run([path, "-c", ask], capture_output=True, text=True).stdout.strip()
        for path in filter(os.path.exists, pythons)
    )
    python = next(filter(None, has_pip), None) or pytest.skip("no Python here has pip")
    name = "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(site.folder / name, "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0"
        )
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    (site.folder / "index.html").write_text(f'<!DOCTYPE html><a href="/{name}">{name}</a>')
    pip = f"PIP_CONFIG_FILE=/dev/null {python} -m pip --isolated --disable-pip-version-check"
    install = bash(f"{pip} install -t lib -i http://127.0.0.1:{site.port}/simple tiny")
    [result], [request] = await work(install, answers=[True])
    assert result.status is OK and (tmp_path / "lib/tiny.py").exists()
    assert request.effects.connects == f"localhost:{site.port}"


async def test_a_dev_server_is_reached_by_the_next_command_and_from_outside(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    save(tmp_path / "page", "hello")
    fetch = f"curl -s localhost:{port}/page"
    serve = bash(f"python3 -m http.server -b 127.0.0.1 {port}", run_in_background=True)
    calls = Reply(serve, bash(f"until {fetch}; do sleep .05; done"))
    async with start(calls, Reply("."), mode=Mode.AUTO, user=User()) as rig:
        await rig.ask()
        assert rig.results[1].shown.strip() == "hello"
        await until(lambda: ("127.0.0.1", port) in loopback_listeners())
        outside = await asyncio.to_thread(subprocess.check_output, fetch.split(), text=True)
        assert outside.strip() == "hello"
    assert ("127.0.0.1", port) not in loopback_listeners()


@pytest.mark.parametrize("host", ["127.0.0.1", "index.test"])
@pytest.mark.parametrize("option", ["", "--proxytunnel"])
async def test_a_refused_host_is_not_reached_or_looked_up(work, site, host, option):
    fetch = f"curl -fsS {option} http://{host}:{site.port}/page"
    refusal = Answer(False, reason="use the mirror")
    [result], [_] = await work(bash(f"{fetch} || {fetch}"), answers=[refusal])
    assert result.status is Status.FAILED and (site.seen, looked_up) == ([], [])
    assert "refused connections" in result.text and "use the mirror" in result.text


@pytest.mark.parametrize("option", ["", "--proxytunnel"])
async def test_no_rule_allows_a_private_address_and_a_yes_lasts(work, site, option):
    fetch = bash(f"curl -fsS {option} http://index.test:{site.port}/page")
    allowed = rules(allow=["network(*.test)"])
    results, [request] = await work(fetch, fetch, answers=[True], permissions=allowed)
    assert [result.shown for result in results] == ["hello"] * 2
    assert "loopback" in request.decision.reason and not request.decision.proposals
    assert site.seen[0][0] == "GET /page HTTP/1.1"


async def test_each_host_is_one_question_and_rules_settle_the_rest(work, site, public):
    hosts = ("a.test", "a.test", "allowed.test", "denied.test")
    given = rules(allow=["network(allowed.test)"], deny=["network(denied.test)"])
    calls = (bash(f"curl -fsS http://{host}/page") for host in hosts)
    results, [request] = await work(*calls, answers=[True], permissions=given)
    assert [result.status for result in results] == [OK, OK, OK, Status.FAILED]
    assert request.decision.proposals == ("network(a.test)",)
    assert [line for line, _ in site.seen] == [f"GET http://{h}/page HTTP/1.1" for h in hosts[:3]]
    assert site.seen[0][1]["Proxy-Authorization"] == "Basic bWU6cHc="


async def test_a_yes_in_one_conversation_is_none_in_another(start, work, site):
    fetch = bash(f"curl -fsS localhost:{site.port}/page")
    async with start(Reply(fetch), Reply("."), mode=Mode.AUTO, user=User(True)) as rig:
        await rig.ask()
        [other], [_] = await work(fetch)
    assert (rig.results[0].status, other.status, len(site.seen)) == (OK, Status.FAILED, 1)


async def test_a_job_asks_in_its_own_name_and_its_end_withdraws_the_question(start, site, tmp_path):
    wait = "until [ -e {} ]; do sleep .02; done".format
    job = f"{wait('go')}; curl -s localhost:{site.port} & {wait('stop')}; kill $!"
    calls = (bash(command, run_in_background=True) for command in (job, "sleep 99"))
    withdrawn = asyncio.Event()

    class Absent(User):
        async def confirm(self, request):
            try:
                return await super().confirm(request)
            finally:
                withdrawn.set()

    user = Absent()
    async with start(Reply(*calls), Reply("."), mode=Mode.AUTO, user=user) as rig:
        await rig.ask()
        rig.agent.stop_waking()
        save(tmp_path / "go", "")
        await until(lambda: user.requests)
        save(tmp_path / "stop", "")
        await until(withdrawn.is_set)
    assert user.requests[0].call.arguments["command"] == job and not site.seen


async def test_the_proxy_answers_a_bad_request_and_goes_on(work):
    send = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; "
    send += "printf '%s\\r\\n\\r\\n' \"$1\" >&3; head -1 <&3"
    lines = "nonsense", "GET /page HTTP/1.1", "CONNECT a.test:99999 HTTP/1.1"
    command = f"send() {{ {send}; }}; " + "; ".join(f"send '{line}'" for line in lines)
    [result], [] = await work(bash(command))
    assert result.shown.count("HTTP/1.1 400") == 3


async def test_the_file_tools_and_commands_share_a_temp_folder(work, tmp_path):
    name = f"/tmp/{os.urandom(8).hex()}"
    results, [] = await work(
        Use("write", {"file_path": f"{name}/in", "content": "one"}),
        bash(f"cd {name} && tr a-z A-Z < in > out"),
        bash("cat out"),
        Use("read", {"file_path": f"{name}/out"}),
        Use("write", {"file_path": f"{tmp_path}/new", "content": "two"}),
    )
    assert results[2].shown.startswith("ONE") and "ONE" in results[3].text
    assert not os.path.exists(name) and (tmp_path / "new").read_text() == "two"


async def test_the_model_is_told_whenever_the_sandbox_begins_or_ends(start):
    async with start(*[Reply(".")] * 5, user=User()) as rig:
        for mode in (Mode.ASK, Mode.AUTO, Mode.AUTO, Mode.EDITS, Mode.AUTO):
            rig.agent.modes.set_mode(mode)
            await rig.ask()
    notes = [note.text for note in rig.of(ModelTold) if note.kind == NoteKind.SANDBOX]
    assert ["outside_sandbox" in note for note in notes] == [True, False, True]


@pytest.mark.parametrize("is_allowed", [True, False])
async def test_the_model_can_ask_to_run_outside_whatever_the_rules_allow(start, is_allowed):
    user, call = User(is_allowed), bash("touch ~/made", outside_sandbox=True)
    more = {"mode": Mode.AUTO, "user": user, "permissions": rules(allow=["bash", "edit(~/**)"])}
    async with start(Reply(call), *[Reply(".")] * is_allowed, **more) as rig:
        await rig.ask()
    [request] = user.requests
    assert request.leaves_sandbox and "no sandbox" not in request.decision.reason
    assert (Path.home() / "made").exists() is is_allowed
    assert [event.permit.is_sandboxed for event in rig.of(CallStarted)] == [False] * is_allowed


async def test_a_write_that_fails_quietly_is_recognised(work, tmp_path):
    save(tmp_path / "job", "touch ~/made; true")
    save(tmp_path / "log", "Read-only file system")
    commands = "sh job", "touch ~/made 2>/dev/null; true", "cat log", "touch ~/made 2>/dev/null"
    results, [request] = await work(*map(bash, commands))
    assert ["sandbox seems" in result.shown for result in results[:3]] == [True, True, False]
    assert request.sandbox_stop.endswith("/made")


async def test_auto_is_mentioned_once_where_it_would_have_helped(start, monkeypatch):
    monkeypatch.setattr("agentrepl.agent.approval.live_policy.sandbox_works", sandbox_works)
    user, calls = User(True, True, True), map(bash, ("env", "sh ./none", "sh ./none"))
    async with start(Reply(*calls), Reply("."), user=user) as rig:
        await rig.ask()
    assert [request.mentions_auto for request in user.requests] == [False, True, False]
    notes = [about_call(request, UNICODE).notes for request in user.requests]
    assert ["auto mode" in str(each) for each in notes] == [False, True, False]


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()


@pytest.fixture(params=["repository"])
def repo(request, tmp_path, tmp_path_factory):
    """Make the workspace a repository or a linked worktree, and return the folder of its data."""
    save(Path.home() / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    top = tmp_path if request.param == "repository" else tmp_path_factory.mktemp("main")
    git(top, "init", "-q")
    save(top / "kept", "one")
    git(top, "add", ".")
    git(top, "commit", "-qm", "first")
    if top != tmp_path:
        git(top, "worktree", "add", "-q", tmp_path)
    save(tmp_path / "new", "x")
    return top / ".git"


in_both_layouts = pytest.mark.parametrize("repo", ["repository", "worktree"], indirect=True)


@in_both_layouts
async def test_plain_git_commands_cost_no_question(work, repo, tmp_path):
    commit = "git add -A && git commit -qm \"$(cat <<'EOF'\nsecond\nEOF\n)\" && git log | head -1"
    commands = "git stash -u", "git switch -c topic", "git stash pop", commit
    results, [] = await work(*map(bash, commands))
    assert [result.status for result in results] == [OK] * 4
    assert git(tmp_path, "show", "--format=%s", "--name-only", "topic").split() == ["second", "new"]
    assert git(tmp_path, "status", "--porcelain") == "" and not (repo / "modules").exists()


@in_both_layouts
async def test_a_hook_needs_consent_and_even_then_cannot_write_hooks_or_config(
    work, repo, tmp_path
):
    own = Path(git(tmp_path, "rev-parse", "--absolute-git-dir"))
    targets = [repo / name for name in ("config", "hooks/post-merge", "modules/a", "worktrees/a")]
    targets += [own / "commondir"] * (own != repo)
    tries = [f"echo x >> {path} && echo WROTE" for path in targets]
    tries += [f"mv {repo}/{name} {repo}/old && echo WROTE" for name in ("hooks", "config")]
    tries += ["git config a.b c && echo WROTE", "echo RAN"]
    save(repo / "hooks/pre-commit", "\n".join(("#!/bin/sh", *tries)))
    (repo / "hooks/pre-commit").chmod(0o755)
    results, [request] = await work(bash("git add new"), bash("git commit -m b"), answers=[True])
    assert "hook pre-commit" in request.decision.reason and request.decision.is_sandboxed
    assert request.decision.proposals == ("bash(git commit *)",)
    assert "RAN" in results[1].shown and "WROTE" not in results[1].shown
    assert git(tmp_path, "log", "-1", "--format=%s") == "b"


@pytest.mark.parametrize(
    "commands",
    [
        ["sh -n kept; python3 -V; sh kept; git add new"],
        ["git -c core.fsmonitor=./kept add new"],
        ["export GIT_CONFIG_GLOBAL=kept.cfg", "git add new"],
        ["git reset --hard"],
    ],
)
async def test_git_in_other_company_finds_the_repository_read_only(work, repo, tmp_path, commands):
    _, [request] = await work(*map(bash, commands))
    assert request.sandbox_stop == "a write to a protected path"
    assert git(tmp_path, "status", "--porcelain") == "?? new"


async def test_a_write_to_gits_settings_is_one_question_about_running_outside(work, repo):
    [result], [request] = await work(bash("echo '# mine' >> .git/config"), answers=[True])
    assert request.leaves_sandbox and request.decision.reason.endswith("which is protected")
    assert result.status is OK and (repo / "config").read_text().count("# mine") == 1


async def test_a_nested_repository_is_not_added_unasked(work, repo, tmp_path):
    git(tmp_path, "clone", "-q", ".", "inner")
    _, [request] = await work(bash("git add -A"))
    assert "repository inner/" in request.decision.reason


async def test_a_hidden_file_is_never_committed_as_empty(work, repo, tmp_path):
    denied = rules(deny=["read(kept)"])
    _, [request] = await work(bash("git commit -am second"), permissions=denied)
    assert request.sandbox_stop and git(tmp_path, "show", "HEAD:kept") == "one"
