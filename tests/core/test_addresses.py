"""Decisions alone: nothing here is looked up or connected to."""

import pytest

from agentrepl.core.addresses import Url, address_kind, describe_private, literal_addresses
from agentrepl.core.calls import ToolError
from agentrepl.core.decision import Verdict
from agentrepl.core.effects import Effects
from tests.support.judging import policy_for

HOSTS = {
    "loopback": "127.0.0.1 127.1 0x7f.1 2130706433 0177.0.0.1 127.0.0.1. localhost a.LOCALHOST. "
    "::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "link-local": "169.254.1.1 fe80::1 fe80::1%eth0 ::ffff:a9fe:101 64:ff9b::169.254.1.1",
    "private": "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 0 :: 224.0.0.1 255.255.255.255 fd00::1 "
    "fec0::1 ff0e::1 ::10.0.0.1 64:ff9b:1::1 2001::1 198.18.0.1 192.0.0.192 ::ffff:0:a00:1",
    "": "93.184.216.34 172.32.0.1 2606:2800::1 ::ffff:93.184.216.34 64:ff9b::93.184.216.34",
}


@pytest.mark.parametrize("kind", HOSTS)
def test_an_address_is_known_in_any_spelling(kind):
    for host in HOSTS[kind].split():
        assert {address_kind(address) for address in literal_addresses(host)} == {kind}, host


def test_a_name_spells_no_address_and_one_private_among_several_counts():
    assert not any(
        map(literal_addresses, ["example.com", "127.0.0.1.example.com", "notlocalhost", ""])
    )
    several = literal_addresses("93.184.216.34") + literal_addresses("10.0.0.1")
    assert describe_private(several) == "the private address 10.0.0.1"


@pytest.mark.parametrize(
    ("mode", "verdict"),
    {"ask": "ask", "edits": "ask", "auto": "ask", "plan": "deny", "bypass": "notify"}.items(),
)
def test_no_allow_rule_covers_a_private_address(tmp_path, mode, verdict):
    rules = ["web_fetch", "web_fetch(*)", "web_fetch(10.0.0.1)"]
    policy = policy_for(tmp_path, mode, allow=rules, notify=rules, deny=["web_fetch(127.0.0.1)"])

    def judge(url, reaches=""):
        effects = Effects(fetches=(str(Url.parse(url)),), reaches=reaches)
        return policy.judge(effects, tool="web_fetch")

    for decision in (
        judge("http://10.0.0.1/"),
        judge("http://0xa.1/"),
        judge("http://１0。0.0.1/"),
        judge("http://a.test/", "the private address 10.0.0.1"),
    ):
        assert (decision.verdict, decision.proposals) == (verdict, ())
        assert "the private address 10.0.0.1" in decision.reason
    assert judge("http://127.0.0.1/").verdict is Verdict.DENY
    assert judge("http://a.test/").verdict.runs_unasked


@pytest.mark.parametrize(
    "url",
    [
        *("file:///a", "ftp://a.test/", "a.test", "http://", "http://u:p@a.test/", "http://[::1"),
        *("http://a.test\\@b.test/", "http://a.test:99999", "http://a b/", "http://%31.test/"),
    ],
)
def test_only_a_plain_http_url_is_taken(url):
    with pytest.raises(ToolError):
        Url.parse(url)


def test_a_url_has_one_spelling():
    url = Url.parse(" HTTPS://Bücher.test:443/a b\\é?q=%20#top")
    assert str(url) == "https://xn--bcher-kva.test/a%20b%5C%C3%A9?q=%20"
