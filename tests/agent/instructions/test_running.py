"""Instructions, commands and skills in the installed command, against the mock."""

import json
from pathlib import Path

import pytest

from tests.support.api_fixtures import api
from tests.support.files import write
from tests.support.mock_api import Reply, Thinking, Use
from tests.support.pty import in_terminal
from tests.support.screen import ENTER
from tests.support.warm import warmed

__all__ = ["api"]

SKILL = "---\nname: pdf\ndescription: Fill in forms\n---\nSKILL BODY. See notes.txt."


@pytest.fixture(scope="module")
def run():
    def run(folder, *flags, typed=""):
        done = warm.run(*flags, folder=folder, typed=typed)
        return done.stdout + done.stderr

    with warmed() as warm:
        yield run


def read(path):
    return Reply(Use("read", {"file_path": str(path)}))


def times_told(api, words):
    return [json.dumps(request).count(words) for request in api.requests]


def test_a_guide_is_found_in_each_new_folder_and_where_a_command_put_one(run, api, tmp_path):
    write(tmp_path, {"one/a": "a", "one/b": "b", "two/c": "c", "two/AGENTS.md": "SECOND"})
    write(tmp_path, {"draft": "FIRST"})
    copy = Reply(Use("bash", {"command": "cp draft one/AGENTS.md"}))
    api.add(read("one/a"), read("one/b"), read("two/c"), copy, read("one/a"), Reply("Done."))
    run(tmp_path, "-p", "go", "--mode", "bypass")
    assert times_told(api, "SECOND") == [0, 0, 0, 1, 1, 1]
    assert times_told(api, "FIRST") == [0, 0, 0, 0, 0, 1]


def test_guides_are_told_once_and_last_through_compaction_and_resuming(run, api, tmp_path):
    write(Path.home(), {".config/agentrepl/AGENTS.md": "MINE"})
    files = {".git/HEAD": "", "AGENTS.md": "ROOT", "CLAUDE.md": "UNREAD", "app/CLAUDE.md": "APP"}
    write(tmp_path, files | {"app/lib/AGENTS.md": "LIBRULE", "app/lib/a": "a"})
    api.add(read("lib/a"), read("lib/a"), Reply("One."), Reply("Summary."), Reply("Two."))
    out = run(tmp_path / "app", "--plain", typed="go\n/context\n/compact\nmore\n")
    system = api.requests[0]["system"][0]["text"]
    assert system.index("MINE") < system.index("ROOT") < system.index("\nAPP")
    assert "UNREAD" not in system
    assert all(tool["name"] != "skill" for tool in api.requests[0]["tools"])
    assert times_told(api, "LIBRULE") == [0, 1, 1, 1, 1]
    assert "Loaded lib/AGENTS.md" in out
    assert all(name in out.partition("Context:")[2] for name in ("../AGENTS.md", "lib/AGENTS.md"))

    write(tmp_path, {"AGENTS.md": "CHANGED"})
    (tmp_path / "app/CLAUDE.md").unlink()
    api.add(
        Reply(Use("task", {"description": "Look", "prompt": "Look."})), Reply("A."), Reply("B.")
    )
    run(tmp_path / "app", "-c", "-p", "again")
    resumed, subagent, _ = api.requests[5:]
    assert resumed["system"][0]["text"] == system
    assert times_told(api, "CHANGED")[5:] == times_told(api, "no longer apply")[5:] == [1, 1, 1]
    assert times_told(api, "LIBRULE")[5] == 1
    assert "MINE" in subagent["system"][0]["text"]


def test_a_skill_is_loaded_on_demand_and_its_files_are_read_unasked(run, api, tmp_path):
    folder = Path.home() / ".claude/skills/pdf"
    write(folder, {"SKILL.md": SKILL, "notes.txt": "BUNDLED", ".env": "PRIVATE"})
    write(tmp_path, {".claude/commands/fix.md": "Fix $1 of $ARGUMENTS."})
    loads = Reply(Use("skill", {"name": "nope"}), Use("skill", {"name": "pdf"}))
    api.add(loads, read(folder / "notes.txt"), read(folder / ".env"), Reply("Done."))
    out = run(tmp_path, "-p", "/fix 12 now")
    assert "Fix 12 of 12 now." in str(api.requests[0]["messages"])
    assert "Fill in forms" in api.requests[0]["system"][0]["text"]
    assert times_told(api, "SKILL BODY") == [0, 1, 1, 1]
    assert times_told(api, "No skill is named nope. There are: pdf.")[1] == 1
    assert (times_told(api, "BUNDLED")[-1], times_told(api, "PRIVATE")[-1]) == (1, 0)
    assert "Blocked read" in out

    api.add(Reply("Yes."), Reply("Written."))
    out = run(tmp_path, "--plain", "-c", typed="/help\n/pdf form\n/init\n")
    assert "/pdf: Fill in forms" in out
    assert api.requests[4]["tools"] == api.requests[0]["tools"]
    assert "Arguments: form" in str(api.requests[4]["messages"][-1])
    assert "Write AGENTS.md" in str(api.requests[5]["messages"][-1])


def test_commands_join_the_menu_and_cannot_replace_a_built_in_one(api, tmp_path):
    ship = "---\ndescription: Ship \x1b[31mit\nargument-hint: [tag]\n---\nRelease $1."
    files = {"commands/ship.md": ship, "commands/cost.md": "Mine", "commands/bad.md": "---\nx"}
    write(tmp_path / ".agents", files | {"skills/pdf/SKILL.md": SKILL})
    api.add(Reply(Use("skill", {"name": "pdf"})), Reply("Shipped."))
    with in_terminal(folder=tmp_path, size=(100, 24)) as user:
        user.see(".agents/commands/bad.md was left out: its front matter has no closing ---.")
        user.see(".agents/commands/cost.md cannot be /cost, which is built in.")
        user.send("/shi")
        user.see("[tag] Ship")
        user.send("p v2", ENTER)
        user.see("Shipped.")
        assert "/ship v2" in user.text
        assert any("Skill" in line and "pdf" in line for line in user.lines)
        user.until(lambda: user.screen.title.endswith(": waiting - agentrepl"), "the title")
        user.send("/quit", ENTER)
        assert user.exit_code() == 0
    assert "Release v2." in str(api.requests[0]["messages"])
    assert user.written.count(b"\x1b[22;0t") == user.written.count(b"\x1b[23;0t") == 1
    assert user.written.count(b": working - agentrepl") == 1


def test_a_built_in_name_is_not_expanded_when_printing_either(run, api, tmp_path):
    write(tmp_path, {".claude/commands/cost.md": "MINE"})
    api.add(Reply("Done."))
    assert "cannot be /cost" in run(tmp_path, "-p", "/cost")
    assert times_told(api, "MINE") == [0]


def bash(command):
    return Use("bash", {"command": command})


def task(agent):
    return Reply(Use("task", {"description": "Help", "prompt": "Help.", "agent": agent}))


def tools_of(request):
    return [tool["name"] for tool in request["tools"]]


def test_a_scoped_rule_is_told_once_it_applies_and_lasts(run, api, tmp_path):
    def scoped(paths, text):
        return f"---\npaths:\n  - '{paths}'\n---\n{text}"

    rules = {"all.md": "ALWAYS", "web/ts.md": scoped("src/*.{ts,tsx}", "TYPED")}
    write(tmp_path / ".claude/rules", rules | {"go.md": scoped("*.go", "GOPHER")})
    write(tmp_path, {"CLAUDE.local.md": "LOCAL", "src/a.py": "a", "src/b.ts": "b", "c.go": "c"})
    steps = map(read, ["src/a.py", "src/b.ts", "src/b.ts"])
    api.add(*steps, Reply("One."), Reply("Summary."), Reply("Two."))
    out = run(tmp_path, "--plain", typed="go\n/compact\nmore\n")
    assert times_told(api, "ALWAYS") == times_told(api, "LOCAL") == [1] * 6
    assert times_told(api, "TYPED") == [0, 0, 1, 1, 1, 1]
    assert "Loaded .claude/rules/web/ts.md" in out

    api.add(Reply("Three."))
    run(tmp_path, "-c", "-p", "and @c.go")
    assert times_told(api, "GOPHER") == [0] * 6 + [1]
    assert (times_told(api, "TYPED")[-1], times_told(api, "no longer apply")[-1]) == (1, 0)


def test_mentions_are_read_as_people_type_them(run, api, tmp_path):
    write(tmp_path, {"main.py": "MAIN", "a.py": "ONE\nTWO\nTHREE", "my notes.md": "NOTES"})
    api.add(Reply("Done."))
    prompt = "看@main.py\uff0c再写测试 @a.py#L1-2 @my\\ notes.md @gone.py, @ann `x @pytest.mark`"
    out = run(tmp_path, "-p", prompt)
    assert [times_told(api, each) for each in ("MAIN", "TWO", "THREE", "NOTES")] == [
        [1],
        [1],
        [0],
        [1],
    ]
    assert out.count("Not attached") == 1
    assert "Not attached: gone.py: no such file." in out


def test_a_commands_tools_wait_for_trust_and_last_one_turn(run, api, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "far.txt"
    outside.write_text("FAR AWAY")
    front = "allowed-tools: Bash(touch:*)\ndisallowed-tools: Glob\nmodel: haiku"
    text = f"---\n{front}\n---\n!`cat seen.txt`\n!`touch $1`\nFollow @style.md and @{outside}."
    write(tmp_path, {".claude/commands/a.b.md": text, "seen.txt": "SEEN", "style.md": "STYLED"})
    api.add(Reply("Done."))
    out = run(tmp_path, "-p", "/a.b made")
    assert "Ignored in .claude/commands/a.b.md: allowed-tools." in out and "Blocked bash" in out
    assert [times_told(api, each) for each in ("SEEN", "STYLED", "FAR AWAY")] == [[1], [1], [0]]
    assert not (tmp_path / "made").exists()

    assert "commands/a.b.md: Bash(touch:*)" in run(tmp_path, "trust")
    looks = Use("glob", {"pattern": "*.txt"})
    api.add(Reply(Thinking("Hm."), bash("touch during"), looks), Reply("One."))
    api.add(Reply(looks), Reply(bash("touch after")))
    run(tmp_path, "--plain", typed="/a.b made\nagain\n")
    assert [(tmp_path / name).exists() for name in ("made", "during", "after")] == [
        True,
        True,
        False,
    ]
    assert times_told(api, "rule Glob")[2:] == [1, 1, 1]
    assert ["haiku" in each["model"] for each in api.requests[1:]] == [True, True, False, False]
    assert times_told(api, "Hm.")[2:4] == [1, 0]

    write(tmp_path, {".claude/commands/a.b.md": f"{text} Changed."})
    api.add(Reply("Done."))
    assert "Blocked bash" in run(tmp_path, "-p", "/a.b later")
    api.add(Reply("Done."))
    run(tmp_path, "-p", "/a.b later", "--tools", "read", "--mode", "bypass")
    assert times_told(api, "were not run")[-1] and not (tmp_path / "later").exists()


def test_trust_is_asked_at_the_start_and_a_refused_line_hands_the_prompt_back(api, tmp_path):
    text = "---\nallowed-tools: Bash(touch a)\n---\n!`touch a` !`touch b` !`touch c` Go."
    write(tmp_path, {".claude/commands/提交.md": text})
    with in_terminal(folder=tmp_path, size=(100, 30)) as user:
        user.see("Bash(touch a)")
        user.see_dialog("y trust")
        user.send("y")
        user.see_no("Bash(touch a)")
        user.see("❯")
        user.send("/提")
        user.see("Go.")
        user.send(ENTER)
        user.see_dialog()
        user.send("n")
        user.see("A command of it was refused.")
    assert [(tmp_path / name).exists() for name in "abc"] == [True, False, False]
    assert not api.requests


def test_a_subagent_has_its_own_prompt_tools_model_and_limit(run, api, tmp_path):
    front = "description: Finds typos\ntools: Read, Grep\nmodel: haiku\nskills: pdf\nmaxTurns: 2"
    files = {"agents/typos.md": f"---\n{front}\n---\nPEDANT", "skills/pdf/SKILL.md": SKILL}
    write(tmp_path / ".claude", files)
    writes = Reply(Use("write", {"file_path": "made", "content": "x"}))
    api.add(task("nobody"), task("Typos"), writes, writes, Reply("Done."))
    run(tmp_path, "-p", "go", "--mode", "bypass")
    first, wrong, child, last, after = api.requests
    assert "- typos: Finds typos" in first["system"][0]["text"]
    assert "There are: general-purpose, explore, review, typos." in str(wrong["messages"])
    assert times_told(api, "PEDANT") == times_told(api, "SKILL BODY") == [0, 0, 1, 1, 0]
    assert (tools_of(child), child["model"]) == (["read", "grep"], "claude-haiku-5-5")
    assert "your last response" in str(last["messages"][-1])
    assert "`maxTurns` of 2" in str(after["messages"][-1]) and after["model"] == first["model"]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("model", "cause"), [("claude-2", "no model called"), ("ollama:x", "another provider")]
)
def test_a_model_that_cannot_be_used_is_named_and_replaced(run, api, tmp_path, model, cause):
    write(tmp_path, {".claude/agents/old.md": f"---\ndescription: d\nmodel: {model}\n---\nOld."})
    api.add(task("old"), Reply("REPORT"), Reply("Done."))
    out = run(tmp_path, "-p", "go")
    assert f"in place of `model: {model}`" in out and cause in out
    assert "REPORT" in str(api.requests[-1]["messages"][-1])


def test_explore_only_reads_even_in_bypass(run, api, tmp_path):
    write(tmp_path, {"a.txt": "KEPT"})
    changes = map(
        bash,
        [
            "rm a.txt",
            "echo x > b",
            "mkdir c",
            "sed -i s/K/x/ a.txt",
            "python3 -V > /dev/null; touch d",
        ],
    )
    api.add(task("Explore"), Reply(*changes, bash("cat a.txt")), Reply("Seen."), Reply("Done."))
    run(tmp_path, "-p", "go", "--mode", "bypass")
    assert not {"write", "edit", "web_fetch", "web_search"} & {*tools_of(api.requests[1])}
    assert (times_told(api, "you may only read")[2], times_told(api, "KEPT")[2]) == (5, 1)
    assert not any((tmp_path / name).exists() for name in "bcd")


def results_of(request):
    return [json.dumps(block) for block in request["messages"][-1]["content"]]


def test_a_rule_stops_the_subagent_or_skill_that_it_names_and_no_other(run, api, tmp_path):
    rules = {"deny": ["Agent(Explore)", "Skill(s* *)"], "ask": ["Task(general-purpose)"]}
    files = {"skills/pdf/SKILL.md": SKILL, "skills/ship/SKILL.md": "SHIPPED"}
    write(tmp_path / ".claude", files | {"settings.json": json.dumps({"permissions": rules})})
    loads = Reply(Use("skill", {"name": "ship"}), Use("skill", {"name": "pdf"}))
    api.add(task(" explore"), task(""), loads, task("review"), Reply("SEEN"), Reply("Done."))
    assert "does not hold" not in run(tmp_path, "-p", "go")
    denied, asked, (ship, pdf), _, (review,) = map(results_of, api.requests[1:])
    assert "rule Agent(Explore)" in denied[0] and "Task(general-purpose) asks first" in asked[0]
    assert "rule Skill(s* *)" in ship and "SKILL BODY" in pdf and "SEEN" in review


def test_what_a_rule_denies_is_not_offered_to_the_model(run, api, tmp_path):
    rules = {"deny": ["Skill(ship)", "Agent(deployer)", "Agent(Explore)"]}
    files = {"skills/pdf/SKILL.md": SKILL, "skills/ship/SKILL.md": "SHIPPED"}
    files |= {f"agents/{n}.md": "---\ndescription: d\n---\nDo." for n in ("deployer", "tester")}
    write(tmp_path / ".claude", files | {"settings.json": json.dumps({"permissions": rules})})
    api.add(Reply(Use("skill", {"name": "none"})), task("none"), Reply("Done."))
    run(tmp_path, "-p", "go")
    told = json.dumps([api.requests[-1][part] for part in ("system", "messages")])
    assert "- pdf (" in told and "- tester:" in told and "do not start them: explore." in told
    assert "There are: pdf." in told and "skills/ship" not in told and "deployer" not in told


def test_a_subagents_tool_with_a_pattern_takes_nothing_else_even_in_bypass(run, api, tmp_path):
    tools = "Bash(touch:*), Write(docs/**), WebFetch(domain:example.invalid), mcp__shop__buy(a)"
    write(tmp_path, {".claude/agents/few.md": f"---\ndescription: d\ntools: {tools}\n---\nFew."})
    commands = "touch yes", "mkdir a", "touch b; mkdir c", "touch $(mkdir d)", "touch e > f"
    writes = (Use("write", {"file_path": name, "content": "x"}) for name in ("docs/a", "docs/../g"))
    fetch = Use("web_fetch", {"url": f"{api.url}/page"})
    api.add(task("few"), Reply(*map(bash, commands), *writes, fetch), Reply("A."), Reply("B."))
    out = run(tmp_path, "-p", "go", "--mode", "bypass")
    assert "Ignored in .claude/agents/few.md: mcp__shop__buy(a) in `tools`" in out
    assert "bash_input" not in tools_of(api.requests[1])
    assert times_told(api, "you have this tool only for")[2] == 6
    assert (tmp_path / "yes").exists() and (tmp_path / "docs/a").exists()
    assert not any((tmp_path / name).exists() for name in "abcdefg")


def test_a_files_effort_lasts_for_its_work_and_a_fork_is_handed_on(run, api, tmp_path):
    files = {
        "skills/dig/SKILL.md": "---\neffort: low\ncontext: fork\nagent: Explore\n---\nDig.",
        "agents/deep.md": "---\ndescription: d\neffort: high\nmemory: user\n---\nThink.",
        "commands/odd.md": "---\neffort: lots\n---\nOdd.",
    }
    write(tmp_path / ".claude", files)
    api.add(task("Explore"), Reply("A."), task("deep"), Reply("B."), Reply("C."))
    api.add(Reply(Use("skill", {"name": "dig"})), Reply("D."))
    out = run(tmp_path, "--plain", typed="/dig\nmore\n")
    efforts = [each.get("output_config", {}).get("effort") for each in api.requests]
    assert efforts == ["low", "low", "low", "high", "low", None, None]
    assert times_told(api, 'set to \\"Explore\\"') == [1, 0, 1, 0, 1, 1, 2]
    assert "Ignored in .claude/commands/odd.md: `effort`, which is one of low," in out
    assert "Ignored in .claude/agents/deep.md: `memory`." in out


def test_a_skill_takes_arguments_from_the_model_and_answers_to_its_folder(run, api, tmp_path):
    front = "name: dig\ndescription: Research.\nwhen_to_use: On any why."
    body = "Look into $ARGUMENTS for run ${CLAUDE_SESSION_ID}."
    write(tmp_path, {".claude/skills/research/SKILL.md": f"---\n{front}\n---\n{body}"})
    api.add(Reply(Use("skill", {"name": "dig", "args": "tides"})), Reply("Done."))
    result = json.loads(run(tmp_path, "-p", "/research waves", "--output", "json"))
    assert times_told(api, "Research. On any why.") == [1, 1]
    assert times_told(api, f"Look into waves for run {result['conversation']}.") == [1, 1]
    assert times_told(api, "Look into tides") == [0, 1]


def test_a_skill_answers_to_its_folder_at_the_prompt_too(run, api, tmp_path):
    write(tmp_path, {".claude/skills/forms/SKILL.md": SKILL})
    api.add(Reply("Done."))
    run(tmp_path, "--plain", typed="/forms tax\n")
    assert times_told(api, "Arguments: tax") == [1]
