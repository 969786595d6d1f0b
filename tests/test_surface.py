"""All that programs and settings files may rely on. It is kept for good.

Never remove or rename anything here. To publish a new name, add it here and to the manual.
"""

import inspect
import json
import os
import re
import signal
from pathlib import Path
from typing import Literal, get_args, get_origin

import attrs
import pytest

import agentrepl
from agentrepl.agent.hooks import messages
from agentrepl.agent.instructions import library
from agentrepl.cli.args import SUBCOMMANDS, main_parser
from agentrepl.cli.completions import commands
from agentrepl.cli.script_events import RunStatus
from agentrepl.core.calls import Call, Facts, Result, Status
from agentrepl.core.config.schema import SettingError
from agentrepl.core.decision import Mode, Risk, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.events import Level
from agentrepl.core.fs.folders import state_folder
from agentrepl.policy import audit
from agentrepl.tools.mcp.on_demand import on_demand_tools
from agentrepl.tools.registry import BUILT_IN_TOOLS, SERVER_TOOLS
from agentrepl.ui.screen.input.rebinding import rebind
from agentrepl.view.formatters import plugins
from agentrepl.view.formatters.registry import FORMATTERS
from agentrepl.view.formatters.view import check_view
from agentrepl.view.text.themes import MONO, THEMES
from tests.support.api_fixtures import api
from tests.support.mock_api import Gate, HttpError, Reply, Text, Use
from tests.support.released import V1
from tests.support.settings_files import DOCS, user_file
from tests.support.surface import keys_and_commands, setting_tables, without_none
from tests.support.warm import warmed

__all__ = ["api"]

FLAGS = """
agentrepl:  [PROMPT] -p --output=text|json|jsonl --max-turns=N --max-cost=USD -c --continue
            -r=[ID] --resume=[ID] --fork --model=M --base-url=URL --mode=ask|edits|plan|auto|bypass
            --tools=a,b --system=TEXT --append-system=TEXT --effort=low|medium|high|xhigh|max
            -w --worktree --with=NAME --allow=RULE --deny=RULE --add-dir=DIR --output-schema=FILE
            --inline --plain --completions=bash|zsh|fish --version
demo:       --inline --plain
acp: --model=M --mode=ask|edits|plan|auto|bypass --allow=RULE --deny=RULE
doctor:
export:     FILE|ID|- --format=md|html|json|text -o=OUT --no-mask
list:       --all --delete=ID
policy:
policy check: COMMAND --mode=ask|edits|plan|auto|bypass
trust:
view:       [FILE|ID|-] --follow --plain
"""

EXIT_CODES = {"done": 0, "failed": 1, "usage": 2, "interrupted": 130}

VARIABLES = """
ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL ANTHROPIC_PROFILE ANTHROPIC_CONFIG_DIR
ANTHROPIC_IDENTITY_TOKEN ANTHROPIC_IDENTITY_TOKEN_FILE ANTHROPIC_FEDERATION_RULE_ID
ANTHROPIC_ORGANIZATION_ID CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLOUD_ML_REGION
CLOUDSDK_AUTH_ACCESS_TOKEN CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME PI_CODING_AGENT_DIR
XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME VISUAL EDITOR TERM COLORTERM COLORFGBG NO_COLOR
CLAUDE_PROJECT_DIR OPENAI_API_KEY OPENAI_BASE_URL OPENROUTER_API_KEY GEMINI_API_KEY DEEPSEEK_API_KEY
OLLAMA_HOST OLLAMA_API_KEY LLAMACPP_BASE_URL LLAMA_API_KEY XTERM_VERSION
"""

SETTINGS = """
top:         model:str effort:low|medium|high|xhigh|max provider:anthropic|bedrock|vertex
             base_url:str mode:str remind_loose_ends:bool
api:         web_search:bool code_execution:bool thinking:bool caching:bool eager_streaming:bool
             context_window:int max_output_tokens:int timeout_seconds:int
             cache_ttl:5m|1h clear_results:bool
             input_price:float output_price:float cache_read_price:float
providers.NAME: api:chat|responses|messages base_url:str key_env:str web_search:bool
             cache_ttl:5m|1h clear_results:bool
             code_execution:bool thinking:bool caching:bool eager_streaming:bool
             context_window:int max_output_tokens:int timeout_seconds:int
             input_price:float output_price:float cache_read_price:float
ui:          layout:full|inline|plain theme:str verbosity:compact|normal|verbose
             glyphs:unicode|ascii editing:emacs|vi timestamps:bool animate:bool mouse:bool
             stack_over:int
permissions: allow:tuple notify:tuple ask:tuple deny:tuple confirm_timeout:int
             preview:manual|auto|off
hooks.NAME:  when:before|after|end|start|prompt|compact|subagent_end|notification|exit
             command:str tools:tuple timeout:int
worktree:    copy:tuple setup:str
acp.NAME:    command:str args:tuple env:Mapping
mcp.NAME:    command:str args:tuple env:Mapping url:str headers:Mapping enabled:bool timeout:int
             oauth_client_id:str oauth_callback_port:int oauth_scopes:tuple
             wait:int
tools.NAME:  fold:line|preview|full preview_lines:int open:inline|pane|side title:str icon:str
             key_argument:str hide_arguments:tuple like:str
"""

KEYS = """
anywhere: go_on interrupt page_up page_down suspend
          tab_1 tab_2 tab_3 tab_4 tab_5 tab_6 tab_7 tab_8 tab_9
prompt:   send new_line cursor_up cursor_down browse quit next_mode run_command search_history edit
          normal_mode complete menu_close background edit_plan
browse:   toggle fold open pin side copy copy_subject copy_code edit quote next_item previous_item
          first_item last_item next_call previous_call next_prompt previous_prompt next_failure
          previous_failure next_change previous_change fold_all unfold_all reset_folds search
          next_match previous_match filter select close prompt half_page_down half_page_up
          page_down page_up line_down line_up command help undo redo rewind review status
          background leave_out next_tab previous_tab
pane:     down up start end wrap left right search next_match previous_match select back close copy
          copy_subject next_call previous_call raw split edit half_page_down half_page_up page_down
          page_up line_down line_up command help go_to_row leave_out next_tab previous_tab
review:   next_hunk previous_hunk next_file previous_file go revert_hunk revert_file redo comment
          next_comment drop_comment
          edit last_turn split copy save merge hand_over
side:     down up start end next_pin previous_pin open unpin close half_page_down half_page_up
          page_down page_up line_down line_up command help next_tab previous_tab
line:     accept complete cancel search_history
"""

COMMANDS = """
help quit mode accept permissions audit compact context cost jobs undo redo diff rewind mcp stats
merge status export theme init review model effort clear resume rename delete new close
"""

THEMING = """
themes: dark light ansi mono
roles:  accent muted rule gutter box key mode success warning error badge call.title path command
        user thinking heading strong emphasis strike link quote code.inline code.keyword
        code.string code.number code.comment code.function code.type code.builtin code.operator
        added removed diff.added diff.removed diff.added_word diff.removed_word hit found
        found_here current chosen
"""

# Rules, hooks, `--tools` and `[tools.*]` name these. A `!` marks an argument that is required.
TOOLS = """
read:        file_path! offset limit pages raw
write:       file_path! content!
edit:        file_path! old_string! new_string! replace_all
multi_edit:  file_path! edits!
bash:        command! timeout run_in_background tty outside_sandbox description
bash_output: id! wait until
bash_input:  id! text!
bash_kill:   id!
grep:        pattern! path glob type output_mode -i -n -A -B -C context multiline head_limit offset
glob:        pattern! path
list_dir:    path
todo_write:  todos!
web_fetch:   url! pages
task:        description! prompt! agent
ask_user:    question! choices
skill:       name! args
load_mcp_tools: names!
call_mcp_tool:  name! arguments!
web_search:
code_execution:
"""

WORDS = """
call status:   pending confirming running succeeded failed blocked cancelled interrupted
result status: done failed interrupted max_turns max_cost
level:         info warning error
mode:          ask edits plan auto bypass
verdict:       allow notify ask ask_twice deny
risk:          none low medium high critical
decided_by:    policy rule mode user timeout nobody hook
outcome:       allowed refused blocked edited withdrawn
"""

PRINTED_JSON = """
start:  version type conversation model
prompt: type text parent
answer: type text parent
notice: type text
call:   type id name arguments status output error exit_code parent
result: version type status text error conversation turns input_tokens output_tokens cost_usd items
        blocked
"""

EXPORTED_JSON = """
top:      version items
prompt:   type text withdrawn attached
answer:   type text
thinking: type text
notice:   type level text detail
call:     type id name arguments status output exit_code summary error diff items
"""

AUDIT_JSON = """
version time conversation workspace call_id tool arguments verdict risk reason rule mode decided_by
outcome sandboxed
"""

HOOK_JSON = """
PreToolUse:  version hook_event_name session_id cwd permission_mode tool_name tool_input tool_use_id
             transcript_path agent_id agent_type
PostToolUse: version hook_event_name session_id cwd permission_mode tool_name tool_input tool_use_id
             tool_response transcript_path
Stop:        version hook_event_name session_id cwd permission_mode stop_hook_active
             last_assistant_message transcript_path
"""

HOOK_WORDS = """
tool_response:   stdout changed_files stderr success filePath
permission_mode: default acceptEdits plan auto bypassPermissions
tool_name:       Read Write Edit MultiEdit Bash BashOutput KillShell Grep Glob LS TodoWrite WebFetch
                 Task AskUserQuestion Skill
"""

PYTHON = """
__all__:     Call CallEvent Code Event Markdown ResultEvent TextEvent View __version__ formatter
             load run
run:         prompt cwd= model= system= tools= mode= allow= deny= approve= max_turns= max_cost=
load:        path
formatter:   names fold=
TextEvent:   type text parent
CallEvent:   type id name arguments status output error exit_code parent
ResultEvent: type status text error turns input_tokens output_tokens cost_usd blocked
"""

ENTRY_POINT_GROUP = "agentrepl.formatters"


def listed(text):
    """Each `name:` at the margin, with the words after it."""
    _, *parts = re.split(r"^(\S[^:\n]*):", text, flags=re.MULTILINE)
    return {name: set(words.split()) for name, words in zip(parts[::2], parts[1::2], strict=True)}


def fields_by(key, records):
    found = {}
    for record in records:
        found.setdefault(record[key], set()).update(record)
    return found


@pytest.fixture(scope="module")
def command():
    with warmed() as warm:
        yield warm


def test_flags():
    def spellings(argument):
        value = "|".join(argument.choices) or argument.value
        value = f"[{value}]" if argument.is_value_optional else value
        return [f"{flag}={value}".rstrip("=") for flag in argument.flags] or [value]

    assert listed(FLAGS) == {
        " ".join(each.words) or "agentrepl": {
            word for argument in each.arguments for word in spellings(argument)
        }
        - {"-h", "--help"}
        for each in commands()
    }


def test_no_abbreviation_is_taken():
    attempts = [(main_parser(), []), (SUBCOMMANDS["policy"].parser(), ["check"])]
    for parser, words in (*attempts, *((each.parser(), []) for each in SUBCOMMANDS.values())):
        with pytest.raises(SystemExit) as left:
            parser.parse_args([*words, "--hel"])
        assert left.value.code == EXIT_CODES["usage"]


def test_exit_codes(command, api, tmp_path):
    gate = Gate()
    api.add(Reply("Yes."), HttpError(401), Reply(Text("Well", gate)))
    codes = [command.run("-p", "hi", folder=tmp_path).returncode for _ in range(2)]
    codes.append(command.run("-p", "hi", "--tools", "nothing", folder=tmp_path).returncode)
    command.start("-p", "hi", folder=tmp_path)
    gate.wait_reached()
    os.kill(command.pid, signal.SIGINT)
    assert [*codes, command.wait().returncode] == list(EXIT_CODES.values())


def test_variables_are_in_the_code_and_the_manual():
    code = "".join(path.read_text() for path in Path(agentrepl.__file__).parent.rglob("*.py"))
    manual = "".join(path.read_text() for path in DOCS.glob("*.md"))
    assert [name for name in VARIABLES.split() if f'"{name}"' not in code] == []
    assert [name for name in VARIABLES.split() if name not in manual] == []


def test_settings():
    def takes(hint):
        is_choice = get_origin(hint) is Literal
        return "|".join(get_args(hint)) if is_choice else (get_origin(hint) or hint).__name__

    assert listed(SETTINGS) == {
        name or "top": {f"{each.name}:{takes(without_none(each.type))}" for each in fields}
        for name, _, fields in setting_tables()
    }


async def test_keys_and_commands():
    table, listed_commands = await keys_and_commands()
    settable = {}
    for scope, name in ((each.value, key.name) for each in table for key in table[each]):
        try:
            rebind(table, {scope: {name: []}})
        except SettingError:
            continue
        settable.setdefault(scope, set()).add(name)
    assert listed(KEYS) == settable
    assert set(COMMANDS.split()) == {each.name for each in listed_commands}


def test_themes():
    assert listed(THEMING) == {"themes": set(THEMES), "roles": set(MONO)}


def test_tools():
    def arguments(schema):
        required = schema.get("required", ())
        return {name + "!" * (name in required) for name in schema.get("properties", ())}

    specs = (*BUILT_IN_TOOLS, library.skill_tool(dict), *SERVER_TOOLS)
    specs = [*specs, *on_demand_tools({})]
    assert listed(TOOLS) == {spec.name: arguments(spec.schema) for spec in specs}
    shown = listed(TOOLS).keys() - {"call_mcp_tool"}  # its row is that of the tool which it names
    assert shown <= {each.names[0] for each in FORMATTERS}  # so `like` takes each


def test_the_words_in_json():
    assert listed(WORDS) == {
        "call status": set(Status),
        "result status": set(get_args(RunStatus)),
        "level": set(Level),
        "mode": set(Mode),
        "verdict": set(Verdict),
        "risk": {each.name.lower() for each in Risk},
        "decided_by": set(audit.DecidedBy),
        "outcome": set(audit.AuditOutcome),
    }


def test_what_a_run_prints_records_and_tells_hooks(command, api, tmp_path):
    hook = '[hooks.{0}]\nwhen = "{0}"\ncommand = "(cat; echo) >> ~/heard; echo Heard"\n'
    user_file("".join(map(hook.format, ("before", "after", "end"))))
    task = Use("task", {"description": "Try", "prompt": "Try it."})
    api.add(
        Reply(task), Reply(Use("bash", {"command": "false"}), Use("read", {})), *map(Reply, "abc")
    )
    streamed = command.run("-p", "hi", "--output", "jsonl", folder=tmp_path).stdout
    whole = command.run("-p", "hi", "--output", "json", folder=tmp_path).stdout

    def records(text):
        return [json.loads(line) for line in text.splitlines() if line]

    assert listed(PRINTED_JSON) == fields_by("type", records(streamed + whole))
    heard = records((Path.home() / "heard").read_text())
    assert listed(HOOK_JSON) == fields_by("hook_event_name", heard)
    decisions = records((state_folder() / "audit.jsonl").read_text())
    assert set(AUDIT_JSON.split()) == set(decisions[0])
    assert {each.get("version", 1) for each in (*records(streamed), *heard, *decisions)} == {1}


def test_the_words_that_hooks_are_told(tmp_path):
    names = [*(spec.name for spec in BUILT_IN_TOOLS), library.SKILL_TOOL]
    assert listed(HOOK_WORDS) == {
        "tool_response": set(messages.result_fields(Result.failed(""), tmp_path)["tool_response"]),
        "permission_mode": {
            messages.common_fields("end", "", tmp_path, m)["permission_mode"] for m in Mode
        },
        "tool_name": {messages.call_fields(Call("", n), Effects())["tool_name"] for n in names},
    }


def test_the_json_export(command, tmp_path):
    log = V1 / "every_field" / "log.jsonl"
    export = json.loads(command.run("export", str(log), "--format", "json", folder=tmp_path).stdout)
    assert listed(EXPORTED_JSON) == {"top": set(export), **fields_by("type", export["items"])}


def test_python_names():
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return {each.name + "=" * (each.kind is each.KEYWORD_ONLY) for each in found}

    events = get_args(agentrepl.Event)
    assert listed(PYTHON) == {
        "__all__": {name for name in agentrepl.__all__ if hasattr(agentrepl, name)},
        **{name: parameters(getattr(agentrepl, name)) for name in ("run", "load", "formatter")},
        **{kind.__name__: set(attrs.fields_dict(kind)) for kind in events},
    }
    assert plugins._GROUP == ENTRY_POINT_GROUP


def test_what_a_formatter_reads_of_a_call():
    """Any other attribute of a call or its result is internal."""
    made = agentrepl.Call("id", "deploy", {"to": "prod"})
    assert (made.id, made.name, made.arguments) == ("id", "deploy", {"to": "prod"})
    assert (made.status, made.is_streaming, made.result) == ("pending", False, None)
    assert attrs.evolve(made, result=Result.succeeded("Done.", Facts())).result.text == "Done."


def test_what_a_formatter_makes():
    """Any other argument of these is internal, and so is what a view holds once it is made."""
    code, markdown, view = agentrepl.Code, agentrepl.Markdown, agentrepl.View
    assert code("a", "python") == code(source="a", language="python") != code("a")
    assert markdown("a") == markdown(source="a")
    line, blocks = [("class:warning bold", "dry run")], [code("a"), markdown("a"), "output"]
    named = view(title=line, argument="a", summary=line, body=blocks, preview="a", preview_lines=2)
    assert named == view(line, "a", line, blocks, preview="a", preview_lines=2)
    for each in (named, view("Title"), view("Title", body=code("a"), preview=blocks)):
        assert check_view(each) is each
    for fold in ("line", "preview", "full"):
        assert agentrepl.formatter("a", "b*", fold=fold)(lambda _: named)(Call("", "a")) is named
