import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.masking import mask, mask_json

# Secrets are put together here so that scanners do not take them for real ones.
BODY = "aB3dE5gH7j" * 4
WORD = "hun" + "ter2"
PREFIXES = "sk-ant-api03- sk-proj- sk- sk_live_ ghp_ github_pat_ glpat- xoxb- AIza npm_ hf_ pypi-Ag"
TOKENS = [prefix + BODY for prefix in PREFIXES.split()]
TOKENS += ["AKIA" + "A1" * 8, ".".join(["eyJ" + BODY, "eyJ" + BODY, BODY])]
BEGIN, END = (f"-----{edge} RSA PRIVATE " + "KEY-----" for edge in ("BEGIN", "END"))


@given(st.sampled_from(TOKENS), st.sampled_from(["", " ", "'", "=", "\n", "\\n"]), st.text())
def test_a_token_never_survives(token, before, text):
    assert token not in mask(f"{text} {before}{token} {text}")


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        *(("use § here", token) for token in TOKENS),
        (f"{BEGIN}\n§\n{END}\nafter", f"{BODY}\n{BODY}=="),
        (f"{BEGIN}\\n§\\n{END}", f"{BODY}\\n{BODY}"),
        (f"{BEGIN}\n§", f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,AB\n\n{BODY}"),
        ("curl -H 'Authorization: Bearer §' localhost", BODY),
        ('{"authorization": "Basic §"}', "dXNlcjpwYXNz"),
        ("curl -H 'x-api-key: §' localhost", BODY),
        ("curl -u me:§ localhost", WORD),
        ("psql postgres://me:§@localhost/db", "p@" + WORD),
        ("redis://:§@localhost", WORD),
        ("PGPASSWORD=§ psql", "sword" + "fish"),
        ("DB_PASSWORD=§\nNEXT=1", "ab(" + WORD),
        ("export AWS_SECRET_ACCESS_KEY='§'; ls", BODY + "/+"),
        ('connect(password="§", port=1)', "open " + "sesame"),
        ('{"client_secret": "§"}', BODY),
        ("password: §", WORD),
        ("    12\t  POSTGRES_PASSWORD: §\n    13\tnext: 1", "lettersOnly"),
        ("+  MYSQL_ROOT_PASSWORD: § # local\r\n", "two words"),
        ("db:\n  password: §\n", "lettersonly"),
        ("[db]\npassword = §\n", "lettersOnly"),
        ("spring.datasource.password=§", "lettersOnly"),
        ("secret_key_base: §", "lettersOnly"),
        ("github_token: §", "lettersOnly"),
        ('API_KEY: "§"', "lettersonly"),
        ('{"access_token": "§"}', "lettersonly"),
        ("- name: DB_PASSWORD\n  value: §\n", "lettersOnly"),
        ("<password>§</password>", "lettersOnly"),
        ("origin https://§@git.invalid/a", "dummy0token" * 2),
        ("login --password § -v", "sword" + "fish"),
        ("localhost/?access_token=§&page=2", BODY),
    ],
)
def test_the_secret_is_masked_and_the_rest_is_kept(template, secret):
    masked = template.replace("§", "[masked]")
    assert mask(template.replace("§", secret)) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "connect(password=password, token=self.token2)",
        "password = getpass.getpass('Password: ')",
        "def login(password: str, api_key: str | None = None):",
        'TOKEN=$(cat file) PASSWORD="$OTHER" SECRET=${X}',
        "API_KEY=os.environ['API_KEY']",
        'if token == "identifier123456": token = "name"',
        "    password: str\n    api_key: SecretStr\n    self.password = password",
        "token = value\nsecret = config.secret\nid-token: write\nPASSWORD: ${PASSWORD}",
        "password: the one that you chose",
        "max_tokens=128000000000",
        "https://localhost:8080/a@b git@localhost:a/b.git postgres://me:${PW}@localhost",
        'headers = {"Authorization": f"Bearer {token}"}',
        "authorization = request.headers",
        "task-management-system-for-everyone sk-learn",
        "commit 9138255d86af6570b664fca430cebc405684602f",
        "docker login --password-stdin",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        " ",
        "token: a ",
        "</<",
        "name: value",
        "eyJ",
        "eyJaaaaaaaa-",
        "://a:",
        "token=",
        'token="',
        "curl ",
        "--",
        BEGIN,
    ],
)
def test_a_long_repetition_finishes(unit):
    assert mask(unit * (400_000 // len(unit)) + "\n;end").endswith(";end")


def test_json_is_masked_by_value_and_by_key():
    value = {"a": [TOKENS[0], 1, None], "env": {"DB_PASSWORD": "x", "token": "$T"}, TOKENS[1]: 2}
    assert mask_json(value) == {
        "a": ["[masked]", 1, None],
        "env": {"DB_PASSWORD": "[masked]", "token": "$T"},
        "[masked]": 2,
    }
    assert value["a"][0] == TOKENS[0]


@pytest.mark.parametrize("margin", ["+", "-", "    12\t", "id_rsa:3:"])
def test_a_private_key_is_masked_behind_a_margin(margin):
    lines = [BEGIN, BODY + BODY, BODY + BODY, "c2hvcnQ=", END]
    masked = mask("".join(f"{margin}{line}\n" for line in lines))
    assert BODY not in masked
    assert "c2hvcnQ" not in masked
    assert END in masked


@pytest.mark.parametrize("token", TOKENS)
def test_colours_do_not_disguise_a_token_however_far_into_a_text(token):
    padding = "nothing here\n" * 500
    coloured = f"{padding}\x1b[31m{token[:9]}\x1b[0m\x1b[K{token[9:]}"
    assert mask(coloured) == f"{padding}[masked]"
