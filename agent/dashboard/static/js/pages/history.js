import { may, path, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, moment, seconds, signed } from "../lib/format.js";
import { MARKS_TEACH, markButtons } from "../parts/call-actions.js";
import { download } from "../parts/download.js";
import { listing } from "../parts/listing.js";
import { ALERTS, DECISIONS, alertBadges, callerOf, wasVerified } from "../parts/verdict.js";
import {
  badge,
  button,
  empty,
  heading,
  input,
  labels,
  reporting,
  search,
  select,
  table,
} from "../parts/widgets.js";

const COLUMNS = {
  Ended: (call) => h("a", { href: path`#/calls/${call.call_id}` }, moment(call.time)),
  Caller: (call) => h("bdi", callerOf(call)),
  Claim: (call) => h("bdi", call.claim ?? "–"),
  Verdict: (call) =>
    h(
      "div.badges",
      badge(DECISIONS[call.decision]),
      wasVerified(call) && badge({ label: "Verified earlier", tone: "quiet", glyph: "check" }),
      alertBadges(call.alerts),
    ),
  Evidence: (call) => signed(call.llr),
  "Decided in": (call) => seconds(call.decided_seconds),
  Length: (call) => clock(call.audio_seconds),
  Mark: markButtons,
};

/** The start of a day in the viewer's time zone, `later` days after `date`. */
function midnight(date, later) {
  const time = new Date(`${date}T00:00`);
  time.setDate(time.getDate() + later);
  return time.getFullYear() >= 1971 && time.toISOString(); // a year that is still being typed is no filter
}

export async function history({ params, signal }) {
  const date = (name, label) =>
    h("label.check.muted", label, input(name, { type: "date", max: "2999-12-31" }));
  const { elements, query } = await listing({
    route: "history",
    params,
    signal,
    controls: [
      search("q", "Number or call id"),
      search("speaker", "Speaker id"),
      select("decision", "Verdict", { "": "Any verdict", ...labels(DECISIONS) }),
      select("alert", "Alert", { "": "Alert or none", ...labels(ALERTS) }),
      select("mark", "Mark", {
        "": "Any mark",
        genuine: "Genuine",
        fraudulent: "Fraudulent",
        unmarked: "Unmarked",
      }),
      date("since", "From"),
      date("until", "to"),
    ],
    toQuery: (values) => ({ ...values, since: midnight(values.since, 0), until: midnight(values.until, 1) }),
    draw: (calls) => table(COLUMNS, calls),
    blank: (filtered) =>
      filtered ? empty("No call fits") : empty("No calls yet", "A call comes here when it ends."),
  });
  const save = reporting(() => download(withQuery("history.csv", query()), "calls.csv"));
  return [
    heading(
      "History",
      [
        "Mark the calls whose truth you learn, and ",
        h("a", { href: "#/rates" }, "Rates"),
        " shows how often the verdicts were right. ",
        MARKS_TEACH,
      ],
      may("operator") && button("Export CSV", save, "plain", "download"),
    ),
    elements,
  ];
}
