"""The sources of calls that the settings switch on."""

from pathlib import Path
from typing import Any

from pydantic import SecretStr

from ...telephony.extension import Extension, ExtensionConfig
from ...telephony.sip import SipConfig, SipServer
from ...telephony.source import Admit, OnCall
from ...telephony.streams.audiosocket import AudioSocketConfig, AudioSocketServer
from ...telephony.streams.websocket import WebSocketConfig, WebSocketServer
from ...telephony.streams.whip import WhipConfig, WhipEndpoint
from ...telephony.tls import Tls
from ..settings import Settings

Listening = SipServer | AudioSocketServer | WebSocketServer | Extension  # the sources that have an address


def make_sources(settings: Settings, on_call: OnCall, admit: Admit) -> dict[str, Any]:
    kinds = {
        "sip": (SipServer, _sip(settings)),
        "audiosocket": (AudioSocketServer, _audiosocket(settings)),
        "websocket": (WebSocketServer, _websocket(settings)),
        "webrtc": (WhipEndpoint, _whip(settings)),
        "pjsua2": (Extension, _extension(settings)),
    }
    return {name: kind(config, on_call, admit) for name, (kind, config) in kinds.items() if config}


def _sip(s: Settings) -> SipConfig:
    return SipConfig(
        listen=s.sip_listen,
        tls=tls(s.sip_certificate, s.sip_key, s.sip_client_ca),
        tls_port=s.sip_tls_port,
        allowed_networks=s.sip_networks,
        media_networks=s.media_networks,
        advertised_host=s.advertised_host,
        rtp_ports=s.rtp_ports,
        require_srtp=s.require_srtp,
        headers=s.sip_headers,
        siprec_caller=s.siprec_caller,
        max_calls=s.max_calls,
    )


def _audiosocket(s: Settings) -> AudioSocketConfig | None:
    return s.audiosocket_listen and AudioSocketConfig(
        s.audiosocket_listen, s.audiosocket_networks, s.max_calls
    )


def _websocket(s: Settings) -> WebSocketConfig | None:
    return s.websocket_listen and WebSocketConfig(
        listen=s.websocket_listen,
        tls=tls(s.http_certificate, s.http_key),
        twilio_auth_token=_reveal(s.twilio_auth_token),
        twilio_url=s.twilio_url,
        freeswitch_token=_reveal(s.freeswitch_token),
        headers=s.sip_headers,
        max_calls=s.max_calls,
    )


def _whip(s: Settings) -> WhipConfig:
    host = s.webrtc_host or s.http_listen.host
    return WhipConfig("127.0.0.1" if host == "localhost" else host, s.advertised_host)


def _extension(s: Settings) -> ExtensionConfig | None:
    if not s.extension_account:
        return None
    return ExtensionConfig(
        account=s.extension_account,
        password=_reveal(s.extension_password) or "",
        username=s.extension_username,
        registrar=s.extension_registrar,
        port=s.extension_port,
        allowed_networks=s.extension_networks,
        headers=s.sip_headers,
        max_calls=s.max_calls,
    )


def tls(certificate: Path | None, key: Path | None, client_ca: Path | None = None) -> Tls | None:
    return Tls(certificate, key, client_ca) if certificate and key else None


def _reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
