// What each decision and alert is called, and what the operator should do about it.

import { count, words } from "../lib/format.js";
import { badge } from "./widgets.js";

export const DECISIONS = {
  accept: { label: "Verified", tone: "good", glyph: "check" },
  reject: { label: "Not a match", tone: "bad", glyph: "cross" },
  undecided: { label: "Undecided", tone: "wait", glyph: "question" },
  no_claim: { label: "No claim", tone: "quiet", glyph: "person" },
  not_enrolled: { label: "Not enrolled", tone: "quiet", glyph: "dash" },
  opted_out: { label: "Opted out", tone: "quiet", glyph: "barred" },
};

export const ALERTS = {
  watchlist: { label: "Watchlist", tone: "bad", text: "This voice is on the watchlist." },
  replay: {
    label: "Replay",
    tone: "bad",
    text: "This audio has been heard before, so it is a recording and proves nothing about the caller.",
  },
  detector: {
    label: "Detector",
    tone: "bad",
    text: "Your site's own detector suspects this call. The voice may be a clone.",
  },
  number_validation_failed: {
    label: "Number failed validation",
    text: "The caller's number may be forged. Do not take it as a sign of who is calling.",
  },
  speaker_changed: { label: "Speaker changed", text: "Someone else has taken the phone." },
  repeated_failed_claims: {
    label: "Repeated failures",
    text: "Recent calls claiming this speaker ended without being verified.",
  },
  locked: { label: "Locked", text: "The claimed speaker is locked." },
  poor_audio: { label: "Poor audio", text: "The line is too poor to judge the voice." },
};

const OTHER_WAY = "Verify them another way.";
const HEED_ALERT = "The alert comes first: verify them as usual, with no shortcut.";

const WAIT = "Wait for Verified before you go on.";

/** What to do while an accept is withheld for now, by the event's `reason`. */
const WITHHELD = {
  "the replay check needs more speech": {
    advice: "Keep them talking.",
    why: "It takes a little more speech to check for a recording.",
  },
  "the latest speech does not support the claim": {
    advice: "Ask who is speaking now.",
    why: "The latest speech may be someone else's.",
  },
  "the latest speech is too poor to judge": {
    advice: "Ask them to move somewhere quieter.",
    why: "The latest speech is too poor to judge.",
  },
  "no speech since a long hold": {
    advice: "Ask them to speak again.",
    why: "After a long hold, someone else may have the phone.",
  },
};

export const alertOf = (name) => ({
  label: words(name),
  text: "",
  tone: "warn",
  glyph: "warning",
  ...ALERTS[name],
});

/** The alerts with which a call can never be verified. */
export const barringAlerts = ({ alerts }) => alerts.map(alertOf).filter(({ tone }) => tone === "bad");

/** Only a call from the history knows. */
export const wasVerified = ({ ever_accepted, decision }) => ever_accepted && decision !== "accept";

export const alertBadges = (alerts) => alerts.map((name) => badge(alertOf(name)));

const SOURCES = { webrtc: "WebRTC", audiosocket: "AudioSocket", twilio: "Twilio", freeswitch: "FreeSWITCH" };

export const sourceOf = ({ source }) => SOURCES[source] ?? source.toUpperCase();

export const callerOf = (event) =>
  event.caller || event.participants?.find((each) => each.is_caller)?.name || "Unknown caller";

/** Any alert but a poor line may mean fraud, even one that this page does not know. */
const isSuspect = ({ alerts }) => alerts.some((name) => name !== "poor_audio");

const oddsOf = ({ assurance }) =>
  assurance ? `About 1 impostor in ${count(Math.round(1 / assurance))} gets this far.` : "";

/**
 * `advice` fits a line of a list, and the call's own view adds `detail`.
 * A verdict that we cannot keep up to date may have been withdrawn, so it is not shown.
 */
export function verdictOf(event, current) {
  const { decision, claim, match, alerts, liveness } = event;
  const usual = DECISIONS[decision];
  const suspect = isSuspect(event);
  if (event.type === "call.ended") {
    const earlier = wasVerified(event) ? " It was verified earlier in the call." : "";
    const advice = `Last verdict: ${usual.label.toLowerCase()}.${earlier}`;
    return { ...usual, label: "Ended", advice, detail: !suspect && oddsOf(event) };
  }
  if (!current)
    return { label: "Unknown", tone: "quiet", glyph: "question", advice: "Waiting for the connection." };
  const [barring] = barringAlerts(event);
  if (barring)
    return { label: barring.label, tone: "bad", glyph: "warning", advice: "Follow your fraud procedure." };
  if (event.paused)
    return { label: "Paused", tone: "quiet", glyph: "pause", advice: "Not listening. Resume to go on." };
  if (decision === "undecided") {
    if (liveness === "pending")
      return { ...usual, label: "Challenge", advice: "Wait for them to say the digits." };
    const stuck = alerts.includes("locked") || ["failed", "unavailable"].includes(liveness);
    if (stuck || event.reason?.includes("watchlist")) return { ...usual, tone: "warn", advice: OTHER_WAY };
    if (event.reason in WITHHELD) {
      const { advice, why } = WITHHELD[event.reason];
      const detail = `${why} ${suspect ? HEED_ALERT : WAIT}`;
      return { ...usual, label: "Listening", glyph: "wave", advice, detail };
    }
    if (event.assurance && !suspect) {
      const detail = `Likely ${isolated(claim)}, but not verified. ${oddsOf(event)}`;
      return { ...usual, label: "Likely", advice: "Ask one security question.", detail };
    }
    const advice = "Not verified yet. Keep them talking.";
    const detail = suspect ? HEED_ALERT : "To go ahead now, verify them as usual.";
    return { ...usual, label: "Listening", glyph: "wave", advice, detail };
  }
  if (decision === "accept") {
    if (suspect)
      return { ...usual, tone: "warn", advice: `The voice matches ${isolated(claim)}.`, detail: HEED_ALERT };
    return { ...usual, advice: `This is ${isolated(claim)}.`, detail: `Go ahead. ${oddsOf(event)}` };
  }
  const advice = {
    reject: `This is not ${isolated(claim)}. ${OTHER_WAY}`,
    no_claim: match
      ? `Sounds like ${isolated(match)}. Set the claim to verify.`
      : "Ask who is calling, and set the claim.",
    not_enrolled: `No voiceprint. ${OTHER_WAY}`,
    opted_out: `Their voice is not checked. ${OTHER_WAY}`,
  };
  return { ...usual, advice: advice[decision] };
}

/** Keeps right-to-left characters in an id from reordering the sentence around it. */
const isolated = (text) => `\u2068${text?.replace(/[\u2066-\u2069]/g, "")}\u2069`;
