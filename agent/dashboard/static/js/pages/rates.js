import { get, withQuery } from "../lib/api.js";
import { fill, h, redrawer } from "../lib/dom.js";
import { count, percent, plural, seconds } from "../lib/format.js";
import { repeat } from "../lib/timing.js";
import { bars } from "../parts/bars.js";
import { filterForm } from "../parts/listing.js";
import { nodeTable } from "../parts/nodes.js";
import { thresholdTable } from "../parts/thresholds.js";
import { DECISIONS } from "../parts/verdict.js";
import { card, heading, notice, select, stat } from "../parts/widgets.js";

const HOUR_MS = 3_600_000;
const BY_HOUR = { period: "hour", step: HOUR_MS, format: { hour: "numeric" } };
const BY_DAY = {
  period: "day",
  step: 24 * HOUR_MS,
  format: { month: "short", day: "numeric", timeZone: "UTC" },
};
const SPANS = new Map([
  ["", { ...BY_HOUR, steps: 24, label: "Last 24 hours" }],
  ["week", { ...BY_DAY, steps: 7, label: "Last 7 days" }],
  ["month", { ...BY_DAY, steps: 30, label: "Last 30 days" }],
  ["quarter", { ...BY_DAY, steps: 90, label: "Last 90 days" }],
]);
const LONGEST_SECONDS = 20;

export async function rates({ params, signal }) {
  const site = await get("site", signal);
  const options = Object.fromEntries([...SPANS].map(([name, { label }]) => [name, label]));
  const { form, values } = filterForm([select("span", "Period", options)], params, load);
  const [figures, thresholds, nodes] = [h("div.stack"), h("div.stack"), h("div")];
  const drawFigures = redrawer(figures, (found, span, starts) => [
    totals(found),
    h(
      "div.columns",
      card("Calls by verdict", volume(found, span, starts)),
      card("Share of callers verified", verified(found, span, starts)),
      card("Time to decision", speed(found)),
    ),
    pilot(found, site),
  ]);
  const drawThresholds = redrawer(thresholds, (found, fault) =>
    fault ? notice("bad", fault) : thresholdTable(found),
  );
  const drawNodes = redrawer(nodes, (items, fault) => (fault ? notice("bad", fault) : nodeTable(items)));
  const fault = h("div", { role: "alert" });

  async function load() {
    const chosen = values().span;
    const span = SPANS.get(chosen ?? "");
    const latest = Math.floor(Date.now() / span.step);
    const starts = Array.from(
      { length: span.steps },
      (_, index) => (latest - span.steps + 1 + index) * span.step,
    );
    try {
      const found = await get(
        withQuery("rates", { period: span.period, since: new Date(starts[0]).toISOString() }),
        signal,
      );
      if (chosen === values().span) drawFigures(found, span, starts);
      fill(fault);
    } catch (error) {
      fill(fault, notice("bad", error.message));
    }
  }

  repeat(30_000, signal, load);
  repeat(30_000, signal, () =>
    get("thresholds", signal).then(drawThresholds, (error) => drawThresholds(null, error.message)),
  );
  repeat(3_000, signal, () =>
    get("nodes", signal).then(
      ({ items }) => drawNodes(items),
      (error) => drawNodes(null, error.message),
    ),
  );
  return [
    heading("Rates and health", null, form),
    fault,
    figures,
    card("Accept thresholds", thresholds),
    h("section.card.flush", nodes),
  ];
}

function totals({
  calls,
  decisions,
  alerts,
  median_seconds_to_decision: median,
  p90_seconds_to_decision: p90,
}) {
  const share = (name) =>
    stat(
      DECISIONS[name].label,
      percent((decisions[name] ?? 0) / calls),
      plural(decisions[name] ?? 0, "call"),
    );
  const raised = Object.values(alerts).reduce((sum, each) => sum + each, 0);
  return h(
    "div.stats",
    stat("Calls", count(calls), plural(raised, "alert")),
    ["accept", "reject", "undecided"].map(share),
    stat("Median time to decision", seconds(median), p90 != null && `90% within ${seconds(p90)}`),
  );
}

/** A column for each of `starts`, of the calls accepted, rejected, undecided and not scored. */
function byPeriod({ periods }, { format }, starts) {
  const found = new Map(periods.map(({ start, decisions }) => [Date.parse(start), decisions]));
  return starts.map((start) => {
    const { accept = 0, reject = 0, undecided = 0, ...others } = found.get(start) ?? {};
    const unscored = Object.values(others).reduce((sum, each) => sum + each, 0);
    return {
      label: new Date(start).toLocaleString(undefined, format),
      values: [accept, reject, undecided, unscored],
    };
  });
}

function volume(found, span, starts) {
  const { accept, reject, undecided } = DECISIONS;
  const series = [accept, reject, undecided, { label: "Not scored", tone: "quiet" }];
  return bars(series, byPeriod(found, span, starts));
}

function verified(found, span, starts) {
  const columns = byPeriod(found, span, starts).map(({ label, values: [accept, reject, undecided] }) => ({
    label,
    values: [accept, reject + undecided],
  }));
  return [
    bars([DECISIONS.accept, { label: "Not verified", tone: "quiet" }], columns, { shares: true }),
    h("small", "Of the calls that claimed an enrolled speaker."),
  ];
}

function speed({ decided_by_second }) {
  const columns = Array.from({ length: LONGEST_SECONDS }, (_, index) => ({
    label: `${index + 1} s`,
    values: [0],
  }));
  columns.at(-1).label += " or more";
  for (const [second, calls] of Object.entries(decided_by_second)) {
    columns[Math.min(Math.max(second, 1), LONGEST_SECONDS) - 1].values[0] += calls;
  }
  return [
    bars([{ label: "Calls", tone: "wait" }], columns),
    h("small", "Seconds of audio until the first accept or reject."),
  ];
}

function pilot(found, site) {
  const measured = (label, { rate, count: calls, of, low, high }, kind) =>
    stat(
      label,
      percent(rate),
      of
        ? [
            `${count(calls)} of ${plural(of, `${kind} call`)}`,
            h("br"),
            `95% interval: ${percent(low)} to ${percent(high)}`,
          ]
        : `No call is marked ${kind}`,
    );
  return card(
    "Error rates, from your marks",
    h(
      "div.stats",
      measured("False accepts", found.false_accepts, "fraudulent"),
      measured("Fraud rejected", found.fraud_rejected, "fraudulent"),
      measured("False rejects", found.false_rejects, "genuine"),
      measured("Genuine verified", found.genuine_accepted, "genuine"),
    ),
    h(
      "small",
      `Decisions are set for ${percent(site.false_accept_rate)} false accepts. These figures cover only the calls marked in `,
      h("a", { href: "#/history?mark=unmarked" }, "History"),
      ", and an accept counts even if it was withdrawn.",
    ),
  );
}
