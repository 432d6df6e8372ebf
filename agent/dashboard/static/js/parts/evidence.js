// A call's evidence over time, against the accept and reject thresholds.

import { h, percentOf, svg } from "../lib/dom.js";
import { clock, signed } from "../lib/format.js";

const SIZE = 1000; // of the drawing, which is stretched to fit its box
const TICK_SECONDS = [2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, Infinity];

function scales(points) {
  const values = points.flatMap((point) => [point.llr ?? 0, point.accept_at ?? 0, point.reject_at ?? 0]);
  const [low, high] = [Math.min(-4, ...values), Math.max(4, ...values)];
  const margin = (high - low) * 0.16;
  const seconds = Math.max(10, Math.ceil(((points.at(-1)?.audio_seconds ?? 0) + 0.5) / 5) * 5);
  return { seconds, x: (at) => at / seconds, y: (llr) => (high + margin - llr) / (high - low + 2 * margin) };
}

export function plot(points, { x, y } = scales(points)) {
  const at = (seconds, llr) => `${(x(seconds) * SIZE).toFixed(1)} ${(y(llr) * SIZE).toFixed(1)}`;

  function zone(name, tone, edge) {
    const known = points.filter((point) => point[name] != null);
    if (!known.length) return null;
    const steps = known.filter((point, index) => point[name] !== known[index - 1]?.[name]);
    const level = (point) => `V${(y(point[name]) * SIZE).toFixed(1)}`;
    const later = steps
      .slice(1)
      .map((point) => `H${(x(point.audio_seconds) * SIZE).toFixed(1)}${level(point)}`);
    const line = `M${at(0, steps[0][name])}${later.join("")}H${SIZE}`;
    return svg(
      "g",
      { "data-tone": tone },
      svg("path.zone", { d: `${line}V${edge}H0z` }),
      svg("path.limit", { d: line }),
    );
  }

  const step = ({ audio_seconds, llr }, index) =>
    llr == null ? "" : `${points[index - 1]?.llr == null ? "M" : "L"}${at(audio_seconds, llr)}`;
  const last = points.at(-1);
  return svg(
    "svg.plot",
    { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    zone("accept_at", "good", 0),
    zone("reject_at", "bad", SIZE),
    svg("path.zero", { d: `M${at(0, 0)}H${SIZE}` }),
    svg("path.trace", { d: points.map(step).join("") }),
    last?.llr != null && svg("path.trace.tip", { d: `M${at(last.audio_seconds, last.llr)}h0` }),
  );
}

/** The plot with its axes and labels. */
export function chart(points) {
  const scale = scales(points);
  const { x, y, seconds } = scale;
  const lines = points.findLast((point) => point.accept_at != null && point.reject_at != null);
  const level = (llr, text, tone) =>
    h("span.level", { "data-tone": tone, style: { top: percentOf(y(llr)) } }, text);
  const every = TICK_SECONDS.find((each) => seconds / each <= 8);
  const ticks = Array.from({ length: Math.floor(seconds / every) + 1 }, (_, index) => index && index * every);
  const evidence = points.at(-1)?.llr;
  const label = evidence == null ? "No evidence" : `Evidence over time, now ${signed(evidence)}`;
  return h(
    "div.chart",
    { role: "img", "aria-label": label },
    plot(points, scale),
    lines && level(lines.accept_at, `Accept ${signed(lines.accept_at)}`, "good"),
    lines && level(lines.reject_at, `Reject ${signed(lines.reject_at)}`, "bad"),
    ticks.map((tick) => h("span.tick", { style: { left: percentOf(x(tick)) } }, clock(tick))),
    points.every((point) => point.llr == null) &&
      h("p.blank", "Evidence needs speech, and a claim on an enrolled speaker."),
  );
}
