"""Screening rules, as the settings file gives them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from ..pipelines.decision.policy import ASSURANCE_STEPS
from .events import Event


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
    when: Literal["accept", "reject", "known", "watchlist"]
    name: str | None = None
    speakers: tuple[str, ...] | None = Field(default=None, min_length=1)
    assurance: float | None = None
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
        if self.speakers and self.when == "watchlist":
            raise ValueError('speakers does not go with when = "watchlist"')
        return self

    def applies(self, event: Event) -> bool:
        flagged = "watchlist" in event["alerts"]
        if self.when == "watchlist":
            return flagged
        if self.when == "known":
            speaker, holds = event["match"], event["match"] is not None
        elif self.assurance:
            speaker, holds = event["claim"], (event["assurance"] or 1) <= self.assurance
        else:
            speaker, holds = event["claim"], event["decision"] == self.when
        # Whatever the order of the rules, the watchlist or an unmet challenge rules out any favour.
        trusted = self.when == "reject" or (not flagged and event["liveness"] in ("unchecked", "passed"))
        return holds and trusted and (self.speakers is None or speaker in self.speakers)


class Screening(_Section):
    default: Default
    rules: tuple[Rule, ...] = ()
    greeting: Location | None = None
    listen_seconds: float = Field(default=15, gt=0, le=120)
    sources: tuple[Literal["sip", "pjsua2", "audiosocket"], ...] = ("sip", "pjsua2", "audiosocket")
