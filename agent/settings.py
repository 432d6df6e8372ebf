"""Every setting, taken from flags, then CALLPRINT_* variables, then a TOML file."""

import difflib
import logging
import os
import re
import sys
import tomllib
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource

from ..models.errors import CallprintError
from .rules import Location, Screening

log = logging.getLogger(__name__)

PREFIX = "CALLPRINT_"
LOOPBACK = ("127.0.0.0/8", "::1/128")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(value: Any) -> Address:
    host, _, port = str(value).strip().rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("expected host:port, such as 127.0.0.1:5060")
    return Address(host.strip("[]"), int(port))


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _hours(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number of hours; to turn learning off, set learn = false")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _port_range(value: Any) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s*", str(value))
    if not found or not 0 < int(found[1]) < int(found[2]) <= 65535:
        raise ValueError("expected first-last, such as 20000-29999")
    return int(found[1]), int(found[2])


def _region(value: str) -> str:
    if not re.fullmatch("[A-Za-z]{2}", value):
        raise ValueError("expected a country's two letters, such as US or DE")
    return value.upper()


def _network(value: str) -> str:
    return str(ip_network(value, strict=False))


Listen = Annotated[Address, BeforeValidator(_address)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Networks = Annotated[tuple[Annotated[str, AfterValidator(_network)], ...], BeforeValidator(_split)]
Origin = Annotated[str, Field(pattern=r"^https?://[\w.*:-]+$")]
Secret = Annotated[SecretStr, Field(min_length=1)]


class Settings(BaseModel):
    """docs/settings.md describes each field."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    home: Location = Field(default_factory=lambda: user_data_path("callprint"))
    models: Location = Field(default_factory=lambda values: values["home"] / "models")
    profile: Annotated[Literal["builtin", "fast", "full"], BeforeValidator(_lower)] | None = None

    false_accept_rate: float = Field(default=0.001, ge=1e-6, le=0.05)
    shortlist: int = Field(default=100, ge=1)
    transcripts: bool = False
    thorough: bool = False
    allow_replays: bool = False
    failed_claims_limit: int = Field(default=3, ge=1)
    failed_claims_hours: float = Field(default=24, gt=0, le=24 * 365)
    learn: bool = True
    learn_after_hours: Annotated[float, BeforeValidator(_hours)] = Field(default=24, ge=0, le=24 * 365)
    screening: Screening | None = None

    database_url: str | None = Field(default=None, repr=False)
    key: Secret | None = None
    redis_url: str | None = Field(default=None, repr=False)
    region: Annotated[str, AfterValidator(_region)] = "US"
    speaker_retention_days: int = Field(default=3 * 365, ge=1, le=36_500)
    history_retention_days: int = Field(default=90, ge=1, le=36_500)

    workers: int = Field(default_factory=lambda: min(_cores(), 256), ge=1, le=256)
    max_calls: int = Field(default=1000, ge=1)
    drain_seconds: float = Field(default=60, ge=0, le=86_400)

    http_listen: Listen = Address("127.0.0.1", 8080)
    http_certificate: Location | None = None
    http_key: Location | None = None
    api_token: Secret | None = None
    embed_origins: Annotated[tuple[Origin, ...], BeforeValidator(_split)] = ()

    sip_listen: Listen = Address("127.0.0.1", 5060)
    sip_networks: Networks = LOOPBACK
    sip_headers: Names = ()
    sip_certificate: Location | None = None
    sip_key: Location | None = None
    sip_client_ca: Location | None = None
    sip_tls_port: int = Field(default=5061, ge=0, le=65535)
    siprec_caller: str = Field(default="participant:1", pattern=r"^(participant:[1-9]\d*|label:\S+)$")
    media_networks: Networks | None = None
    advertised_host: str | None = None
    rtp_ports: Annotated[tuple[int, int], BeforeValidator(_port_range)] = (20000, 29999)
    require_srtp: bool = False

    audiosocket_listen: Listen | None = None
    audiosocket_networks: Networks = LOOPBACK

    websocket_listen: Listen | None = None
    twilio_auth_token: Secret | None = None
    twilio_url: str | None = None
    freeswitch_token: Secret | None = None

    webrtc_host: str | None = None

    extension_account: str | None = None
    extension_password: Secret | None = None
    extension_username: str | None = None
    extension_registrar: str | None = None
    extension_port: int = Field(default=0, ge=0, le=65535)
    extension_networks: Networks | None = None

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        for name, needed in _COMPANIONS:
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"{name} needs {needed} to be set too")
        return self


_COMPANIONS = (
    ("http_certificate", "http_key"),
    ("http_key", "http_certificate"),
    ("sip_certificate", "sip_key"),
    ("sip_key", "sip_certificate"),
    ("sip_client_ca", "sip_certificate"),
    ("twilio_auth_token", "websocket_listen"),
    ("freeswitch_token", "websocket_listen"),
    ("extension_account", "extension_password"),
    ("extension_password", "extension_account"),
)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Variables(Settings, BaseSettings, env_prefix=PREFIX, env_ignore_empty=True, enable_decoding=False):
    """A class apart, so that building `Settings` directly reads no environment."""


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None, or a variable that is empty, counts as not given."""
    config = config or (Path(named) if (named := os.environ.get(PREFIX + "CONFIG")) else None)
    above = _from_environment() | {name: (value, name) for name, value in flags.items() if value is not None}
    given = (_from_file(config) if config else {}) | above
    folders = {name: config.parent for name in given.keys() - above.keys() if config}
    try:
        return Settings.model_validate({name: value for name, (value, _) in given.items()}, context=folders)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the one to name.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        name, *inner = problem["loc"] or ("",)
        where = given[str(name)][1] if name in given else "settings"
        if problem["type"] == "extra_forbidden" and not inner:
            raise CallprintError(f"{where} is not a setting{_hint(str(name), cutoff=0.6)}") from None
        path = "".join(f", {part + 1 if isinstance(part, int) else part}" for part in inner)
        cause = "no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
        raise CallprintError(f"{where}{path}: {cause.removeprefix('Value error, ')}") from None


def _hint(name: str, cutoff: float) -> str:
    nearest = difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=cutoff)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _from_environment() -> dict[str, tuple[Any, str]]:
    source = EnvSettingsSource(_Variables)
    known = {PREFIX + name.upper() for name in (*Settings.model_fields, "config", "test_models")}
    for variable in map(str.upper, source.env_vars):
        if variable.startswith(PREFIX) and variable not in known:
            if hint := _hint(variable.removeprefix(PREFIX).lower(), cutoff=0.8):
                raise CallprintError(f"{variable} is not a setting{hint}")
            # Not fatal: Kubernetes makes variables such as CALLPRINT_SERVICE_HOST from a service's name.
            log.warning("%s is not a setting, and is ignored", variable)
    return {name: (value, PREFIX + name.upper()) for name, value in source().items()}


def _from_file(config: Path) -> dict[str, tuple[Any, str]]:
    try:
        table = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CallprintError(f"cannot read {config}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CallprintError(f"{config} is not TOML in UTF-8: {error}") from None
    given: dict[str, tuple[Any, str]] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in given:
            raise CallprintError(f"{key} is set twice in {config}")
        given[name] = (value, f"{key} in {config}")
    return given
