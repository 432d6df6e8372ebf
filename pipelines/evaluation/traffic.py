"""A manifest's `traffic` rows as live calls, from which a site learns with no waiting time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tqdm import tqdm

from ..decision.policy import Policy
from ..decision.state import CallState, OtherCalls
from ..decision.verification import Verification
from ..engine import Engine
from ..frontend.audio import read_audio
from ..session import Session
from ..speakers.gallery import Gallery
from ..speakers.learning import learn, with_trials
from ..speakers.voiceprint import CALL_BYTES, SPEAKER_BYTES, Voiceprint
from .manifest import Row


def gallery_of(
    engine: Engine, voiceprints: Mapping[str, Voiceprint], remembered: Mapping[str, bytes] | None = None
) -> Gallery:
    summaries = {speaker: voiceprint.summary for speaker, voiceprint in voiceprints.items()}
    return Gallery(
        engine,
        summaries,
        lambda speaker: voiceprints[speaker].detail,
        (),
        lambda speaker: (remembered or {}).get(speaker, b""),
    )


def take_traffic(
    engine: Engine,
    policy: Policy,
    enrolled: Mapping[str, Voiceprint],
    calls: Sequence[Row],
    remembered: dict[str, bytes],
) -> dict[str, Voiceprint]:
    """The voiceprints after the calls that claim them. These come back to back, and nobody marks them.

    The audio fingerprints of those that are accepted go into `remembered`.
    """
    voiceprints, failures = dict(enrolled), Counter[str]()
    policy = replace(policy, shortlist=1)  # only the claim is judged
    gallery = gallery_of(engine, voiceprints, remembered)
    claims = [(row, row.speaker) for row in calls if row.speaker and row.speaker in enrolled]
    for row, claim in tqdm(claims, "Taking traffic", disable=None, leave=False):
        state = CallState(claim, other_calls=OtherCalls(claim, failures[claim], False))
        call, session = (
            Verification(gallery.registry, policy.false_accept_rate, state),
            Session(gallery, policy),
        )
        steps = session.score(call.request(read_audio(row.path, row.channel), final=True))
        verdicts = [call.take(evidence) for evidence in steps]
        last = [each.decision for each in verdicts if each.decision in ("accept", "reject")][-1:]
        if last == ["accept"] and not call.state.replayed:
            del failures[claim]
        elif any(verdict.llr is not None for verdict in verdicts):
            failures[claim] += 1
        if any(verdict.decision == "accept" for verdict in verdicts):
            heard = b"".join(evidence.audio_fingerprint for evidence in steps)[:CALL_BYTES]
            remembered[claim] = (remembered.get(claim, b"") + heard)[-SPEAKER_BYTES:]
        request = call.sample_request()
        if sample := request and session.sample(request):
            voiceprint = replace(voiceprints[claim], summary=with_trials(voiceprints[claim].summary, sample))
            if sample.speech and sample.speech.accepted:
                voiceprint, _ = learn(voiceprint, sample.speech.embedding)
            voiceprints[claim] = voiceprint
            gallery = gallery_of(engine, voiceprints, remembered)
    return voiceprints
