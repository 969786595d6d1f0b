import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.core.fs import diffs
from agentrepl.policy.paths import is_secret
from agentrepl.policy.secrets.redactor import RedactionLevel
from agentrepl.policy.secrets.registry import SecretRegistry
from agentrepl.policy.secrets.values import SecretValues, mask_url_credentials
from agentrepl.tools.shell.capture import Capture

TOKEN = "dummy" + "0token" * 4


@pytest.mark.parametrize(
    "name",
    [
        "prod.tfvars",
        "prod.auto.tfvars.json",
        "kubeconfig",
        "kubeconfig.yaml",
        "dev.kubeconfig",
        "token.json",
        "kubeconfig-prod",
        "serviceAccountKey.json",
        "app-firebase-adminsdk-x1.json",
        "ci-sa-key.json",
        "gcp-credentials.json",
        "db-secret.yaml",
        ".my.cnf",
        "token.pickle",
        "me_accessKeys.csv",
    ],
)
def test_a_likely_secret_is_known_by_its_name(tmp_path, name):
    assert is_secret(str(tmp_path / name))


@pytest.mark.parametrize(
    "name",
    [
        "prod.tfvars.example",
        "example.tfvars",
        "variables.tf",
        "kubeconfig.go",
        "kubeconfig_test.go",
        "kubeconfig.md",
        "tokens.json",
        "tokenizer.json",
        "token.py",
        "package.json",
        "secrets.py",
    ],
)
def test_code_and_samples_are_not_secrets(tmp_path, name):
    assert not is_secret(str(tmp_path / name))


@pytest.mark.parametrize("kind", ["service_account", "module"])
def test_a_service_accounts_key_is_known_by_its_content(tmp_path, kind):
    path = tmp_path / "shop-4711-0a1b2c.json"
    path.write_text(json.dumps({"type": kind, "private_key": "dummy"}))
    assert is_secret(str(path)) is (kind == "service_account")


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("https://me:§@git.invalid/a@b", "lettersOnly"),
        ("https://§@git.invalid/a", TOKEN),
        ("https://§:x-oauth-basic@git.invalid/a", TOKEN),
        ("https://§:@git.invalid/a", TOKEN),
        ("https://me@corp.invalid:§@git.invalid", "a%2Fb1"),
        ("redis://:§@db.invalid:6379", "p@ss$word"),
        ("https://a.invalid/?x=1&private_token=§&y=2", TOKEN),
    ],
)
def test_a_credential_in_a_url_is_masked(template, secret):
    assert mask_url_credentials(template.replace("§", secret), lambda _: "§") == template


@pytest.mark.parametrize(
    "text",
    [
        "https://host:8080/a@b ssh://git@host https://first.last@corp.invalid@host",
        "postgres://postgres:postgres@db amqp://guest:guest@mq x://user:pass@host",
        "x://%s:%s@host x://{user}:{password}@host x://me:$PASSWORD@host x://me:<secret>@host",
        r"re.compile('://[^:]+:[^@]+@')",
        "https://host/?key=created_at&token=YOUR_ACCESS_TOKEN_1",
    ],
)
def test_a_url_without_a_credential_is_left_alone(text):
    assert mask_url_credentials(text, lambda _: "§") == text


@pytest.mark.parametrize("unit", ["://", "://a:", "://a:a@", "?token=", "a=", 'a="', "a", "@"])
def test_a_long_repetition_finishes(unit):
    text = unit * (200_000 // len(unit))
    SecretValues().add_file(text)
    assert mask_url_credentials(f"x://{text} end", lambda _: "§").endswith(" end")


@pytest.mark.parametrize(
    "template",
    [
        "export API_KEY=§ # mine",
        '{"refresh_token": "§", "user": "someone"}',
        "users:\n- user:\n    token: §",
        "//registry.invalid/:_authToken=§",
        "machine a.invalid login me password §",
        "DATABASE_URL=postgres://me:§@db.invalid/app",
        "§\n",
    ],
)
def test_a_secret_is_found_in_any_format(template):
    values = SecretValues()
    values.add_file(template.replace("§", TOKEN))
    assert (values.distinct, values.words) == ({TOKEN}, set())


TRICKY = ["diff --git a/x b/x", "@@ -1 +1 @@", "-- a/x", "++ b/x", "commit 1234567", "A=", "", " "]
LINES = st.lists(st.tuples(st.sampled_from(TRICKY), st.booleans()), max_size=12)


def diff_of(name, old, new):
    rows = [f"diff --git a/{name} b/{name}", f"--- a/{name}", f"+++ b/{name}"]
    for hunk in diffs.hunks(old, new):
        rows.append(f"@@ -1,{len(hunk.lines) - hunk.added} +1,{len(hunk.lines) - hunk.removed} @@")
        rows += hunk.lines
    return "\n".join(rows) + "\n"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    LINES, LINES, st.sampled_from([RedactionLevel.VALUES, RedactionLevel.ALL]), st.integers(1, 80)
)
def test_no_content_or_chunking_gets_a_guarded_line_out(old, new, guard, size):
    texts = ("".join(f"{line}{' §' * secret}\n" for line, secret in each) for each in (old, new))
    ordinary = diff_of("a.py", "one\n", "two\n")
    data = (ordinary + diff_of("guarded", *texts) + ordinary + f"x://me:{TOKEN}@host\n").encode()
    redactor = SecretRegistry().known()
    redactor.follow_diffs(lambda name: guard if name == "guarded" else RedactionLevel.NONE)
    capture = Capture(lambda: pytest.fail("nothing is saved"), redactor)
    for at in range(0, len(data), size):
        capture.feed(data[at : at + size])
    text = capture.take().text
    assert "§" not in text and TOKEN not in text and text.count(ordinary) == 2
