"""The carrier's word on the caller's number, from each source that can pass it on."""

import asyncio

import pytest
from support.calls import noise, until
from support.peers import sipp_call
from support.sip_peer import Phone, metadata, multipart, sdp

from callprint.telephony.call import Details
from callprint.telephony.sip import identity
from callprint.telephony.sip.message import Message
from callprint.telephony.verstat import validation_of

NUMBER, OTHER = "+14155550101", "+14155550177"
PASSED, FAILED = ";verstat=TN-Validation-Passed", ";verstat=TN-Validation-Failed"
PAI, NOTHING = "P-Asserted-Identity: ", (None, None)


@pytest.mark.parametrize(
    ("verstats", "attestations", "expected"),
    [
        (["TN-Validation-Passed"], [], ("passed", None)),
        ([" tn-validation-passed-b "], [], ("passed", "B")),
        (["TN-Validation-Passed-A-Passthrough"], [], ("passed", "A")),
        (["TN-Validation-Passed-A-Diverted"], ["A"], ("passed", None)),
        (["TN-Validation-Passed-A"], ["a", '"C"'], ("passed", "C")),
        (["TN-Validation-Passed"], ["AB"], ("passed", None)),
        (["TN-Validation-Failed-A-Diverted"], ["A"], ("failed", None)),
        (["TN-Validation-Passed-A", "No-TN-Validation"], [], ("unvalidated", None)),
        (["TN-Validation-Passed", "No-TN-Validation", "TN-Validation-Failed"], [], ("failed", None)),
        (["", "NULL", "{{StirVerstat}}", "TN-Validation-Passedx"], ["A"], NOTHING),
    ],
)
def test_the_worst_that_is_said_holds(verstats, attestations, expected):
    assert validation_of(verstats, attestations) == expected


@pytest.mark.parametrize(
    ("sender", "headers", "expected"),
    [
        (f"<sip:{NUMBER}{PASSED}@h;user=phone>", ["P-Attestation-Indicator: A"], ("passed", "A")),
        (f"<sip:{NUMBER}@h;user=phone{PASSED.upper()}>", ["attestation-info: b"], ("passed", "B")),
        (f"<sip:{NUMBER}@h>{FAILED}", [], ("failed", None)),
        (f"sip:{NUMBER}@h{FAILED}", [], ("failed", None)),
        ("<sip:x@h>", [f"{PAI}<tel:{NUMBER}{FAILED.lower()}>"], ("failed", None)),
        ("<sip:x@h>", [f"{PAI}<sip:{NUMBER}{PASSED}@h>, <tel:+1-415-555-0101>"], ("passed", None)),
        (f"<sip:{NUMBER}@h>", ["X-Twilio-VerStat: TN-Validation-Passed-C"], ("passed", "C")),
        (f"<sip:{NUMBER}{PASSED}@h>", [f"{PAI}<tel:{NUMBER}{FAILED}>"], ("failed", None)),
        (f"<sip:4155550101{FAILED}@h>", [f"{PAI}<tel:{NUMBER}>"], ("failed", None)),
        (f"<sip:5550101{PASSED}@h>", [f"{PAI}<tel:{NUMBER}>"], NOTHING),
        (f"<sip:{OTHER}{PASSED}@h>", [f"{PAI}<tel:{NUMBER}>", "P-Attestation-Indicator: A"], NOTHING),
        (f"<sip:{OTHER}{FAILED}@h>", [f"{PAI}<tel:{NUMBER}>"], NOTHING),
        (f'"<sip:{NUMBER}{PASSED}@h>" <sip:{NUMBER}@h>', [], NOTHING),
        (f"<sip:{NUMBER}{PASSED}@h>", ["Privacy: id"], NOTHING),
    ],
)
def test_a_status_is_only_for_the_number_that_it_came_with(sender, headers, expected):
    lines = ["INVITE sip:1@h SIP/2.0", f"From: {sender};tag=1", "To: <sip:1@h>", *headers]
    invite = Message.parse("\r\n".join(lines).encode())
    assert identity.updated(Details(), invite, ()).validation == expected


async def test_sipp_passes_it_in_from_or_the_asserted_identity(sip, listener, tmp_path):
    address, voice = (await sip()).address, noise(0.1)
    await asyncio.gather(
        sipp_call(address, voice, tmp_path, caller=NUMBER + PASSED, headers="P-Attestation-Indicator: A\n"),
        sipp_call(address, voice, tmp_path, headers=f"{PAI}<tel:{OTHER}{FAILED}>\n"),
    )
    said = {heard.call.caller: heard.call.validation for heard in listener.calls}
    assert said == {NUMBER: ("passed", "A"), OTHER: ("failed", None)}


async def test_it_follows_the_caller_and_a_failure_is_not_undone(sip, listener):
    phone = Phone((await sip()).address, caller=f"<sip:{NUMBER}{PASSED}@h>")
    await phone.invite("P-Attestation-Indicator: B")
    call = (await listener.started()).call
    for asserted, expected in [
        (None, ("passed", "B")),
        (f"{NUMBER}{PASSED}-A", ("passed", "B")),
        (OTHER, NOTHING),
        (NUMBER, NOTHING),
        (OTHER + FAILED, ("failed", None)),
        (f"{NUMBER}{PASSED}-A", ("passed", "A")),
        (OTHER + PASSED, ("failed", None)),
    ]:
        await phone.request("UPDATE", *([f"{PAI}<tel:{asserted}>"] if asserted else []))
        assert call.validation == expected, asserted


@pytest.mark.parametrize(
    ("user", "headers", "expected"),
    [
        (NUMBER, ["X-Twilio-VerStat: TN-Validation-Passed-A"], NOTHING),
        (NUMBER + FAILED, [], ("failed", None)),
        (NUMBER + PASSED, ["P-Attestation-Indicator: A"], ("passed", None)),
        (NUMBER, [f"{PAI}<tel:{NUMBER}{PASSED}>", "P-Attestation-Indicator: A"], ("passed", "A")),
    ],
)
@pytest.mark.parametrize("late", [False, True])
async def test_a_recording_takes_only_what_is_said_of_its_caller(
    sip, listener, user, headers, expected, late
):
    recorder = Phone((await sip()).address, caller=f"<sip:{OTHER}{PASSED}@sbc>")
    offer = sdp(recorder.rtp.line("sendonly", "label:1"))
    xml = metadata(("customer", user, [1]), ("desk", "200" + FAILED, []))
    kind, body = ("application/sdp", offer) if late else multipart(offer, xml)
    await recorder.invite("Require: siprec", *headers, body=body, kind=kind)
    await recorder.request("UPDATE", body=xml, kind="application/rs-metadata+xml")
    await until(lambda: listener.calls)
    call = listener.calls[0].call
    assert (call.caller, call.validation) == (NUMBER, expected)
