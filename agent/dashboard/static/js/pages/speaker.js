import { get, may, path, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { day, moment, seconds } from "../lib/format.js";
import { download } from "../parts/download.js";
import { enroll } from "../parts/enroll.js";
import * as actions from "../parts/speaker-actions.js";
import { backLink, badge, button, card, empty, facts, heading, reporting, table } from "../parts/widgets.js";

const WAITING = { label: "Waiting", tone: "wait", glyph: "clock" };
const RECORDINGS = {
  enrolled: actions.STATUSES.enrolled,
  learned: { label: "Learned", tone: "good", glyph: "wave" },
  accepted: { ...WAITING, note: "To be learned: the call was verified" },
  vouched: { ...WAITING, note: "To be learned, on an operator's word" },
  unvouched: {
    label: "Held",
    tone: "quiet",
    glyph: "pause",
    note: "For 7 days, and learned only if the call is marked genuine",
  },
};

const statusOf = ({ status }) => [
  badge(RECORDINGS[status]),
  RECORDINGS[status].note && h("small.note", RECORDINGS[status].note),
];

export async function speaker({ id, signal, reload }) {
  const route = path`speakers/${id}`;
  const [person, site] = await Promise.all([get(route, signal), get("site", signal)]);
  const { enrolled, learn, locked, opted_out, legal_basis, recordings } = person;

  async function refresh() {
    const gone = await get(route).then(
      () => false,
      (error) => error.status === 404,
    );
    if (gone) location.hash = "#/speakers";
    else reload();
  }

  const offer = (role, label, act, kind) =>
    may(role) &&
    button(
      label,
      reporting(async () => (await act(person)) && refresh()),
      kind,
    );

  const columns = {
    Recording: ({ name, call_id }) => [
      h("bdi", name || "Unnamed"),
      call_id && h("small", h("a", { href: path`#/calls/${call_id}` }, "See the call")),
    ],
    Status: statusOf,
    Length: (recording) => seconds(recording.seconds),
    Taken: ({ created_at, recorded_by }) => [moment(created_at), h("small", "by ", h("bdi", recorded_by))],
    "Consent or legal basis": (recording) => h("bdi", recording.consent ?? recording.legal_basis),
    "": (recording) => offer("admin", "Remove", () => actions.removeRecording(person, recording), "caution"),
  };
  const choice = (text, control) => control && h("li", h("span.muted", text), control);
  const choices = [
    choice(
      "With consent, the voiceprint learns from their calls.",
      learn
        ? offer("operator", "Stop learning", actions.stopLearning, "caution")
        : enrolled && offer("admin", "Allow learning", actions.allowLearning),
    ),
    choice(
      "A locked speaker is never verified.",
      locked ? offer("admin", "Unlock", actions.unlock) : offer("operator", "Lock", actions.lock),
    ),
    choice(
      "A voice on the watchlist raises an alert.",
      legal_basis
        ? offer("admin", "End watchlist entry", actions.unwatch)
        : offer("admin", "Add to watchlist", actions.watch),
    ),
    choice(
      "Everything held about them, as a ZIP file.",
      offer("admin", "Export", () => download(`${route}/export`, "speaker.zip")),
    ),
    choice(
      "An opt-out erases the voice and stops scoring.",
      opted_out
        ? offer("admin", "Opt back in", actions.optIn)
        : offer("operator", "Opt out", actions.optOut, "caution"),
    ),
    choice("Erasure removes their details and calls too.", offer("admin", "Erase", actions.erase, "caution")),
  ];
  const standings = new Set([person.status, opted_out && "opted_out", locked && "locked"].filter(Boolean));
  const details = facts([
    ["Id", h("bdi", person.id)],
    ["Numbers", person.numbers.join(", ") || "None"],
    ["Speech", seconds(person.speech_seconds)],
    ["Learning from calls", learn ? (site.learn ? "Allowed" : "Allowed, but off at this site") : "Not allowed"],
    ["Added", day(person.created_at)],
    ["Last used", day(person.last_used_at)],
    ["Watchlist basis", legal_basis],
    ["Watched until", person.watched_until && day(person.watched_until)],
    ["Calls", h("a", { href: withQuery("#/history", { speaker: id }) }, "See their history")],
  ]);

  return [
    backLink("#/speakers", "Speakers"),
    heading(
      [h("bdi", person.name ?? person.id), [...standings].map((status) => badge(actions.STATUSES[status]))],
      null,
      offer("operator", "Edit details", actions.edit),
      !opted_out && !locked && offer("operator", "Add speech", enroll, "primary"),
    ),
    h(
      "div.columns",
      card("Details", details),
      choices.some(Boolean) && card("Standing and privacy", h("ul.choices", choices)),
    ),
    h("section.card.flush", recordings.length ? table(columns, recordings) : empty("No speech is held")),
  ];
}
