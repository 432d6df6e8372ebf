import { get, path } from "../lib/api.js";
import { fill, h, redrawer } from "../lib/dom.js";
import { clock, signed } from "../lib/format.js";
import { follow } from "../lib/stream.js";
import { batched } from "../lib/timing.js";
import { Track } from "../lib/track.js";
import { MARKS_TEACH, callActions, markButtons } from "./call-actions.js";
import * as details from "./call-details.js";
import { chart } from "./evidence.js";
import { icon } from "./icons.js";
import { callerOf, verdictOf } from "./verdict.js";
import { card, facts, notice } from "./widgets.js";

/** One call, live or ended, kept up to date until `signal` aborts. */
export async function callPanel(reference, signal, onEnded = () => {}) {
  const track = new Track(await get(path`calls/${reference}`, signal));
  const call = track.event.call_id;
  const over = new AbortController();
  const live = AbortSignal.any([signal, over.signal]);
  const actions = callActions(live);
  let connected = true;
  let gone = false;
  const trouble = () =>
    !track.ended &&
    connected === false &&
    (gone ? "No node has this call any more." : "Connection lost. Reconnecting…");

  const painters = [];
  /** An element that is redrawn from what `pick` takes of the event, when that changes. */
  function part(element, pick, draw) {
    const redraw = redrawer(element, draw);
    painters.push(() => redraw(pick(track.event)));
    return element;
  }
  const only =
    (...names) =>
    (event) =>
      Object.fromEntries(names.map((name) => [name, event[name]]));
  const section = (title, pick, draw) => card(title, part(h("div"), pick, draw));

  const banner = h(
    "section.banner",
    part(h("div.verdict", { role: "status" }), (event) => verdictOf(event, connected), headline),
    part(h("div"), parties, facts),
  );
  const toolbar = h("div", actions.element);
  const transcript = section(
    "Transcript",
    (event) => event.transcript,
    (text) => h("p", { dir: "auto" }, text),
  );
  const panel = h(
    "div.call.stack",
    part(h("div.stack", { role: "alert" }), trouble, (text) => text && notice("warn", text)),
    banner,
    part(
      h("div.stack"),
      only("alerts", "detector_reason", "liveness", "challenge", "enrollment"),
      details.notices,
    ),
    toolbar,
    card(
      [
        "Evidence",
        part(h("small"), only("llr", "reason"), ({ llr, reason }) => [
          llr != null && h("b", signed(llr)),
          reason,
        ]),
      ],
      part(h("div"), () => track.points, chart),
    ),
    transcript,
    h(
      "div.columns",
      section("Candidates", only("candidates", "claim", "match"), details.candidates),
      section("What each system says", (event) => event.systems, details.systems),
      section("Audio", only("snr_db", "speech_seconds", "audio_seconds", "alerts"), details.quality),
    ),
    h(
      "div.columns",
      section("Timeline", () => details.changesOf(track.points), details.timeline),
      section("Details", details.aboutOf, facts),
    ),
  );

  function paint() {
    const { event } = track;
    if (track.ended && !over.signal.aborted) {
      over.abort();
      const marking = [h("span.muted", "Mark this call"), markButtons(event), h("small", MARKS_TEACH)];
      fill(toolbar, h("div.actions", marking));
      onEnded();
    }
    painters.forEach((painter) => painter());
    actions.update(event);
    banner.dataset.tone = verdictOf(event, connected).tone;
    banner.classList.toggle("ended", track.ended);
    transcript.hidden = !event.transcript;
  }

  const repaint = batched(100, paint);
  function onEvent(event) {
    if (event.call_id === call) track.take(event); // the stream's filter takes other calls' external ids too
    repaint();
  }

  async function sync(within) {
    gone = false;
    onEvent(
      await get(path`calls/${call}`, within).catch((error) => {
        gone = error.status === 404;
        throw error;
      }),
    );
  }

  function onConnected(now) {
    connected = now;
    repaint();
  }

  paint();
  follow({ call, signal: live, sync, onEvent, onConnected });
  return panel;
}

const headline = ({ glyph, label, advice, detail }) => [
  h("span.emblem", icon(glyph)),
  h("div", h("strong", label), h("p", advice), detail && h("p.detail", detail)),
];

const parties = (event) => [
  ["Caller", callerOf(event)],
  ["Claims to be", event.claim ?? "Nobody"],
  ...details.numberOf(event),
  ["Sounds like", event.match !== event.claim && event.match],
  ["Length", clock(event.audio_seconds)],
];
