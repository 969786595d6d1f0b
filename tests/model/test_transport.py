import shutil
import ssl
import subprocess

import pytest

from agentrepl.core.events import Outcome
from tests.support.mock_api import MockApi, Reply


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_server_gets_a_request_only_once_its_certificate_is_trusted(
    start, tmp_path, monkeypatch
):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key "
        "-out cert -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with MockApi(Reply("Hi."), tls=tls) as api:
        async with start(base_url=api.url) as rig:
            assert "TLS: certificate verify failed" in (await rig.ask()).error
        assert not api.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        async with start(base_url=api.url) as rig:
            assert (await rig.ask()).outcome is Outcome.DONE
