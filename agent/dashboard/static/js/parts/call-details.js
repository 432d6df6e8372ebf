// The sections under a call's verdict.

import { h, percentOf } from "../lib/dom.js";
import { clock, moment, seconds, signed, words } from "../lib/format.js";
import { DECISIONS, alertOf, sourceOf } from "./verdict.js";
import { badge, facts, notice } from "./widgets.js";

const SYSTEMS = { embedding: "Voice embedding", frames: "Speech sounds" };
const CHALLENGES = {
  passed: ["good", "The challenge was passed."],
  failed: ["bad", "The challenge was failed."],
  unavailable: ["warn", "The challenge could not run."],
};

const VERSTATS = { passed: "Validated", failed: "Failed validation", unvalidated: "Not validated" };
const ATTESTATIONS = {
  A: "Vouches for this number (A)",
  B: "Knows the caller, not the number (B)",
  C: "Does not know the caller (C)",
};

/** Whose number it is, and the carrier's word on it. An old call has neither. */
export const numberOf = ({ caller, own_number, verstat, attestation }) => [
  ["Own number", own_number != null && (own_number ? "Yes" : caller ? "No" : "No, withheld")],
  ["Carrier", ATTESTATIONS[attestation] ?? VERSTATS[verstat]],
];

export function notices({ alerts, detector_reason, liveness, challenge, enrollment }) {
  const explain = (name) => {
    const { tone, label, text } = alertOf(name);
    const said = name === "detector" && detector_reason && [" It says: ", h("bdi", detector_reason)];
    return notice(tone, h("strong", label), " ", text, said);
  };
  return [
    alerts.map(explain),
    challenge &&
      h("p.notice", { "data-tone": "wait" }, "Ask the caller to say", h("strong.digits", challenge)),
    CHALLENGES[liveness] && h("p.notice", { "data-tone": CHALLENGES[liveness][0] }, CHALLENGES[liveness][1]),
    enrollment && enrolling(enrollment),
  ];
}

function enrolling({ speaker, state, speech_seconds, needed_seconds, reason }) {
  const who = h("bdi", speaker);
  if (state === "failed") return notice("bad", who, ` was not enrolled: ${reason}`);
  if (state === "enrolled") {
    return h("p.notice", { "data-tone": reason ? "warn" : "good" }, h("span", who, " is enrolled. ", reason));
  }
  return h(
    "p.notice",
    { "data-tone": "wait" },
    h("span", "Enrolling ", who, `: ${seconds(speech_seconds)} of ${seconds(needed_seconds)} of speech`),
    h("progress", { value: speech_seconds, max: needed_seconds, "aria-label": "Speech collected" }),
  );
}

/** Rows of a name, an LLR and a note, with bars that grow both ways from zero. */
function balance(rows, whenEmpty) {
  if (!rows.length) return h("p.muted", whenEmpty);
  const reach = 2 * Math.max(5, ...rows.map(([, llr]) => Math.abs(llr)));
  const bar = (llr) =>
    h("i", {
      style: { left: percentOf(0.5 + Math.min(0, llr) / reach), width: percentOf(Math.abs(llr) / reach) },
    });
  const row = ([name, llr, note]) =>
    h(
      "li",
      h("span", h("bdi", name), note && h("small", note)),
      h("span.beam", bar(llr)),
      h("b", signed(llr)),
    );
  return h("ul.balance", rows.map(row));
}

export function candidates({ candidates, claim, match }) {
  const note = (speaker) => (speaker === match ? "identified" : speaker === claim && "claimed");
  return balance(
    candidates.map(({ speaker, llr }) => [speaker, llr, note(speaker)]),
    "Nobody to compare with yet.",
  );
}

export const systems = (shares) =>
  balance(
    Object.entries(shares).map(([name, llr]) => [SYSTEMS[name] ?? words(name), llr]),
    "No claim has been scored.",
  );

export function quality({ snr_db, speech_seconds, audio_seconds, alerts }) {
  const poor = alerts.includes("poor_audio");
  return facts([
    ["Line", poor ? badge(alertOf("poor_audio")) : snr_db == null ? "Not measured yet" : "Usable"],
    ["Signal to noise", snr_db != null && `${snr_db.toFixed(0)} dB`],
    ["Speech", `${seconds(speech_seconds)} in ${seconds(audio_seconds)}`],
  ]);
}

export const changesOf = (points) =>
  points.filter((point, index) => point.decision !== points[index - 1]?.decision).slice(-8);

export const timeline = (changes) =>
  h(
    "ol.timeline",
    changes.map((point) => h("li", h("time", clock(point.audio_seconds)), badge(DECISIONS[point.decision]))),
  );

export const aboutOf = (event) => [
  ["Called", event.callee],
  ...event.participants.map(({ aor, name, is_caller }) => [
    is_caller ? "Caller" : "Party",
    name ? `${name}, ${aor}` : aor,
  ]),
  ...Object.entries(event.headers),
  ["Source", `${sourceOf(event)}, on ${event.node}`],
  ["Profile", event.reduced ? `${event.profile}, scored less under load` : event.profile],
  ["Screening", [event.screening?.action, event.screening?.target].filter(Boolean).join(" ")],
  ["Priority", event.priority],
  ["Ended", event.end_reason && `${moment(event.time)}, ${words(event.end_reason).toLowerCase()}`],
  ["Call id", event.call_id],
  ["Source's id", event.external_id],
];
