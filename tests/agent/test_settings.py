import pickle
import re
from pathlib import Path

import pytest

from callprint.agent.settings import Settings, load_settings
from callprint.models.errors import CallprintError

DEFAULT = '[screening]\ndefault.transfer = "100"\n'


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "callprint.toml").write_text(text)
        return tmp_path / "callprint.toml"

    return write


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    file = config("workers = 3\nshortlist = 30\nmax_calls = 300")
    monkeypatch.setenv("CALLPRINT_WORKERS", "2")
    monkeypatch.setenv("CALLPRINT_SHORTLIST", "20")
    monkeypatch.setenv("CALLPRINT_MAX_CALLS", "")
    settings = load_settings(file, workers=1, shortlist=None)
    assert (settings.workers, settings.shortlist, settings.max_calls) == (1, 20, 300)


def test_nothing_faces_the_network_by_default():
    values = dict(load_settings())
    assert {value.host for name, value in values.items() if name.endswith("_listen") and value} == {
        "127.0.0.1"
    }
    networks = {value for name, value in values.items() if name.endswith("_networks") and value}
    assert networks == {("127.0.0.0/8", "::1/128")}
    assert values["false_accept_rate"] == 0.001


def test_a_file_as_people_write_it(config, tmp_path, monkeypatch):
    text = '\ufeffHOME = "state"\r\nsip-listen = "[::1]:5070"\r\nprofile = "Fast"\r\nregion = "de"\r\n'
    monkeypatch.setenv("CALLPRINT_CONFIG", str(config(text + DEFAULT + 'greeting = "hello.wav"')))
    monkeypatch.setenv("CALLPRINT_SIP_NETWORKS", "10.1.2.3/8, 192.168.0.7")
    settings = load_settings()
    assert (settings.home, settings.models) == (tmp_path / "state", tmp_path / "state/models")
    assert settings.screening.greeting == tmp_path / "hello.wav"
    assert (settings.sip_listen, settings.profile, settings.region) == (("::1", 5070), "fast", "DE")
    assert settings.sip_networks == ("10.0.0.0/8", "192.168.0.7/32")
    assert load_settings(home="here").home == Path("here").absolute()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("false_acept_rate = 0.01", "false_acept_rate in .* did you mean false_accept_rate"),
        ("false_accept_rate = 0.1", "false_accept_rate in .* less than or equal to 0.05"),
        ("false_accept_rate = nan", "false_accept_rate in"),
        ("sip_listen = 5060", "sip_listen in .* host:port"),
        ('sip_networks = ["10.0.0.0/8", "pbx"]', "sip_networks in .*, 2: 'pbx'"),
        ('rtp_ports = "3000-2000"', "first-last"),
        ("home = 7", "home in .* path"),
        ('http_key = "key.pem"', "http_key needs http_certificate"),
        ("workers = 1\nWORKERS = 2", "set twice"),
        ("profile = fast", "not TOML .* line 1"),
        ("workers = " + "[" * 5000, "not TOML"),
        ("[screening]\nlisten_seconds = 5", "screening in .*, default: Field required"),
        (DEFAULT + '[[screening.rules]]\nwhen = "accept"\ntranfer = "1"', "rules, 1, tranfer: no such key"),
        (DEFAULT + '[[screening.rules]]\nwhen = "vip"\nhangup = true', "rules, 1, when: .* 'watchlist'"),
        (DEFAULT + '[[screening.rules]]\nwhen = "accept"', "needs transfer, hangup or priority"),
        (DEFAULT + '[[screening.rules]]\nwhen = "reject"\nhangup = true\ntransfer = "1"', "cannot both"),
        (DEFAULT + '[[screening.rules]]\nwhen = "reject"\nhangup = true\nchallenge = true', "goes only with"),
        ('[screening]\ndefault.transfer = "1\\r\\nX: y"', "default, transfer: cannot transfer to"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_mistake_is_named(config, text, message):
    with pytest.raises(CallprintError, match=message):
        load_settings(config(text))


def test_a_misspelt_variable_is_an_error_and_a_foreign_one_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("CALLPRINT_SERVICE_HOST", "10.0.0.1")
    load_settings()
    assert "CALLPRINT_SERVICE_HOST is not a setting" in caplog.text
    monkeypatch.setenv("CALLPRINT_REDIS_ULR", "redis://user:secret@host")
    with pytest.raises(
        CallprintError, match=r"^CALLPRINT_REDIS_ULR is not a setting; did you mean redis_url\?$"
    ):
        load_settings()


def test_a_variable_is_plain_text_and_is_named_when_it_is_wrong(monkeypatch):
    monkeypatch.setenv("CALLPRINT_SIP_HEADERS", "123")
    monkeypatch.setenv("CALLPRINT_RTP_PORTS", "3000-4000")
    monkeypatch.setenv("CALLPRINT_HTTP_LISTEN", "[::1]:80")
    monkeypatch.setenv("CALLPRINT_API_TOKEN", "null")
    settings = load_settings()
    assert (settings.sip_headers, settings.rtp_ports) == (("123",), (3000, 4000))
    assert (settings.http_listen, settings.api_token.get_secret_value()) == (("::1", 80), "null")
    monkeypatch.setenv("CALLPRINT_WORKERS", "many")
    with pytest.raises(CallprintError, match=r"^CALLPRINT_WORKERS: .* integer"):
        load_settings()


def test_settings_built_directly_read_no_environment(config, monkeypatch):
    monkeypatch.setenv("CALLPRINT_CONFIG", str(config("shortlist = 7")))
    monkeypatch.setenv("CALLPRINT_DATABASE_URL", "postgresql:///live")
    assert (Settings().database_url, Settings().shortlist) == (None, 100)


def test_settings_can_be_a_key_and_go_to_another_process(config):
    settings = load_settings(config('api_token = "secret"\nsip_headers = ["X-Id"]\n' + DEFAULT))
    assert pickle.loads(pickle.dumps(settings)) in {settings}


def test_secrets_stay_out_of_a_printed_settings_object():
    secrets = dict.fromkeys(("key", "api_token", "redis_url", "database_url"), "hunter2")
    assert "hunter2" not in repr(load_settings(**secrets))


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", manual, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(Settings.model_fields)
