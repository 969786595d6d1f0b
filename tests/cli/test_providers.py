"""Other providers from the command line: their keys, trust, the first minute and `doctor`."""

import pytest

from agentrepl import cli
from tests.support.closed_port import CLOSED_URL
from tests.support.mock_api import Reply, Use
from tests.support.mock_openai import MockChat
from tests.support.providers import CHAT, RESPONSES, history_of, providers
from tests.support.pty import in_terminal
from tests.support.settings_files import project_file, user_file

__all__ = ["providers"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("agentrepl.cli.startup.read_prompt", lambda prompt: prompt)

    def run(*arguments):
        code = cli.run(arguments)
        return code, "".join(capfd.readouterr())

    return run


@pytest.fixture
def no_claude(providers, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")


def test_the_key_in_use_is_withheld_and_masked_and_another_is_left(providers, run, tmp_path):
    user_file(providers.toml)
    (tmp_path / "notes.txt").write_text(f"see {providers.chat.key} here")
    commands = 'echo "[${WORK_PASS_ID+has}] [${OPENAI_API_KEY+has}]"', "cat notes.txt"
    providers.chat.add(Reply(*(Use("bash", {"command": c}) for c in commands)), Reply("Done."))
    assert run("-p", "--mode", "bypass", "--model", CHAT, "go")[0] == 0
    sent = history_of(providers.chat.requests[1])
    assert ("[] [has]" in sent, "see " in sent, providers.chat.key in sent) == (True, True, False)


def test_a_conversation_resumes_at_its_provider_with_no_anthropic_key(providers, no_claude, run):
    providers.responses.add(Reply("One."), Reply("Two."))
    assert run("-p", "--model", RESPONSES, "go") == (0, "One.\n")
    assert run("-p", "-c", "--base-url", providers.claude.url, "on") == (0, "Two.\n")
    assert providers.claude.connections == 0


def test_a_provider_with_no_variable_is_sent_no_key(providers, run):
    with MockChat(Reply("Open."), key=None) as api:
        user_file(f'model = "open:plain"\n[providers.open]\nbase_url = "{CLOSED_URL}"')
        assert "name it: --model open:plain" in run("-p", "--base-url", api.url, "go")[1]
        assert run("-p", "--model", "open:plain", "--base-url", api.url, "go") == (0, "Open.\n")


def test_a_projects_provider_waits_for_trust(providers, run, tmp_path):
    project_file(tmp_path, providers.toml)
    code, said = run("-p", "--model", CHAT, "go")
    assert (code, "agentrepl trust" in said) == (2, True)
    assert (providers.chat.connections, providers.claude.connections) == (0, 0)
    providers.chat.add(Reply("Trusted."))
    assert run("trust")[0] == 0
    assert run("-p", "--model", CHAT, "go") == (0, "Trusted.\n")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('[providers.work]\napi = "chat"', "needs a line that sets base_url"),
        ('[providers.work]\nbase_url = "localhost"', "config.toml, line 2"),
        ('[providers.openai]\nkey_env = "sk-abc"', "should be a variable's name"),
        ('[providers.anthropic]\napi = "chat"', "set by base_url, at the top"),
        ('model = "gemini:x"', "GEMINI_API_KEY is not set"),
        ("context_window = 5000", "belongs under [api]"),
    ],
)
def test_a_mistake_is_named(providers, run, settings, said):
    user_file(settings)
    code, output = run("-p", "go")
    assert (code, said in output) == (2, True), output


def test_with_no_key_a_script_is_told_what_was_found(providers, no_claude, run):
    code, said = run("-p", "go")
    assert (code, "--model openai:MODEL" in said, "ollama:" in said) == (2, True, False)
    assert providers.responses.connections == 0


def test_the_first_minute_sends_nothing_until_the_user_chooses(tmp_path):
    with MockChat(Reply("Hello from the laptop."), key=None) as api:
        api.models = [{"id": "gpt-6.2"}, {"id": "plain"}]
        with in_terminal(folder=tmp_path, environment={"OLLAMA_HOST": api.url}) as user:
            user.see("1  ollama: a server listens at 127.0.0.1")
            user.see("Use which?")
            assert api.seen_headers == []
            user.send("1\r")
            user.see("Which model?")
            user.send("2\r")
            user.see("--model ollama:plain")
            user.send("hi\r")
            user.see("Hello from the laptop.")
    assert api.requests[0]["model"] == "plain"


def test_doctor_names_each_provider_and_sends_nothing(providers, no_claude, run):
    user_file(providers.toml)
    code, said = run("doctor")
    assert (code, "none for Claude" in said, "--model work:MODEL" in said) == (0, True, True)
    user_file('model = "ollama:x"')
    code, said = run("doctor")
    assert (code, "ollama: nothing listens at" in said) == (1, True)
    assert (providers.chat.connections, providers.responses.connections) == (0, 0)
