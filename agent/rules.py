"""Screening rules, as the settings file gives them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from ..pipelines.decision.policy import ASSURANCE_STEPS
from ..telephony.verstat import Attestation
from .events import Event

# A call with one of these gets no favour. Their rules come before all others, in this order.
BARRING_ALERTS = ("watchlist", "replay", "detector")


def _locate(path: Path, info: ValidationInfo) -> Path:
    """A path in the settings file is relative to that file. The context has its folder, by setting."""
    folder = (info.context or {}).get("screening" if info.field_name == "greeting" else info.field_name)
    return Path(folder or "", path.expanduser()).absolute()


def _target(text: str) -> str:
    # Imported here so that commands start quickly where no rules are set.
    from ..telephony.call import TelephonyError
    from ..telephony.sip.conversation import transfer_uri
    from ..telephony.sip.fields import Uri

    try:
        transfer_uri(text, Uri.parse("sip:pbx"))
    except TelephonyError as error:
        raise ValueError(str(error)) from None
    return text


Location = Annotated[Path, AfterValidator(_locate)]
Target = Annotated[str, Field(max_length=256), AfterValidator(_target)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Default(_Section):
    transfer: Target
    priority: str | None = None


class Rule(_Section):
    when: Literal[
        "accept",
        "reject",
        "known",
        "watchlist",
        "replay",
        "detector",
        "number_validation_failed",
        "speaker_changed",
        "repeated_failed_claims",
        "locked",
    ]
    name: str | None = None
    speakers: tuple[str, ...] | None = Field(default=None, min_length=1)
    assurance: float | None = None
    own_number: bool | None = None
    verstat: Literal["passed"] | None = None
    attestation: Attestation | None = None  # the least
    challenge: bool = False
    transfer: Target | None = None
    hangup: bool = False
    priority: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.transfer and self.hangup:
            raise ValueError("a rule cannot both transfer and hang up")
        if not (self.transfer or self.hangup or self.priority):
            raise ValueError("a rule needs transfer, hangup or priority")
        if self.challenge and self.when not in ("accept", "known"):
            raise ValueError('a challenge goes only with when = "accept" or "known"')
        if self.assurance is not None and self.when != "accept":
            raise ValueError('assurance goes only with when = "accept"')
        if self.assurance not in (None, *ASSURANCE_STEPS):
            raise ValueError(f"assurance must be one of {', '.join(map(str, ASSURANCE_STEPS))}")
        for key in ("own_number", "verstat", "attestation"):
            if getattr(self, key) is not None and self.when not in ("accept", "known"):
                raise ValueError(f'{key} goes only with when = "accept" or "known"')
        if self.speakers and self.is_for_alert:
            raise ValueError(f'speakers does not go with when = "{self.when}"')
        return self

    @property
    def is_for_alert(self) -> bool:
        return self.when not in ("accept", "reject", "known")

    @property
    def rank(self) -> int:
        """Of the rules that fit, the first of the lowest rank takes the call."""
        if self.when in BARRING_ALERTS:
            return BARRING_ALERTS.index(self.when)
        return len(BARRING_ALERTS) + (not self.is_for_alert)

    def applies(self, event: Event) -> bool:
        if self.is_for_alert:
            return self.when in event["alerts"]
        if self.when == "known":
            speaker, holds = event["match"], event["match"] is not None
        elif self.assurance:
            speaker, holds = event["claim"], (event["assurance"] or 1) <= self.assurance
        else:
            speaker, holds = event["claim"], event["decision"] == self.when
        # Whatever the order of the rules, such an alert or an unmet challenge rules out any favour.
        trusted = self.when == "reject" or (
            not is_barred(event) and event["liveness"] in ("unchecked", "passed")
        )
        named = self.speakers is None or speaker in self.speakers
        return holds and trusted and named and self._number_fits(event, speaker)

    def _number_fits(self, event: Event, speaker: str | None) -> bool:
        # The event's `own_number` is about the claim, which a match need not be.
        is_own = bool(event.get("own_number")) and speaker == event["claim"]
        level = event.get("attestation")
        return (
            self.own_number in (None, is_own)
            and self.verstat in (None, event.get("verstat"))
            and (self.attestation is None or (level is not None and level <= self.attestation))
        )


def is_barred(event: Event) -> bool:
    return any(alert in BARRING_ALERTS for alert in event["alerts"])


class Screening(_Section):
    default: Default
    rules: tuple[Rule, ...] = ()
    greeting: Location | None = None
    listen_seconds: float = Field(default=15, gt=0, le=120)
    sources: tuple[Literal["sip", "pjsua2", "audiosocket"], ...] = ("sip", "pjsua2", "audiosocket")
