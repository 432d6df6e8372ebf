// Each asks first, and resolves to whether it was done.

import { path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask } from "./dialog.js";
import { field, input, speakerInput, toast } from "./widgets.js";

export const STATUSES = {
  enrolled: { label: "Enrolled", tone: "good", glyph: "check" },
  not_enrolled: { label: "Not enrolled", tone: "quiet", glyph: "dash" },
  locked: { label: "Locked", tone: "warn", glyph: "lock" },
  watchlisted: { label: "Watchlist", tone: "bad", glyph: "warning" },
  opted_out: { label: "Opted out", tone: "quiet", glyph: "barred" },
};

const numbersField = (value) =>
  field("Phone numbers", input("numbers", { value }), "Separate them with commas.");
const numbersOf = (form) =>
  form
    .get("numbers")
    .split(/[,;]/)
    .map((each) => each.trim())
    .filter(Boolean);

const confirming = (action, text, method, route, danger) => (speaker) =>
  ask({
    title: `${action}?`,
    text: [h("bdi", speaker.id), `: ${text}`],
    action,
    danger,
    submit: () => send(method, path`speakers/${speaker.id}` + route),
  });

export const lock = confirming(
  "Lock",
  "no call is verified as them until an admin unlocks them.",
  "PUT",
  "/lock",
);
export const unlock = confirming("Unlock", "calls can be verified as them again.", "DELETE", "/lock");
export const optIn = confirming("Opt back in", "they can be enrolled again.", "DELETE", "/opt-out");
export const unwatch = confirming(
  "End watchlist entry",
  "speech held without consent is erased, and the speaker too if there is no other.",
  "DELETE",
  "/watchlist",
  true,
);
export const erase = confirming(
  "Erase",
  "their voice, details and calls are erased for good.",
  "DELETE",
  "",
  true,
);

export const allowLearning = confirming(
  "Allow learning",
  "this records that their consent covers learning from their calls.",
  "PUT",
  "/learning",
);
export const stopLearning = confirming(
  "Stop learning",
  "speech that was learned from their calls, or is waiting to be, is erased for good. What was enrolled stays.",
  "DELETE",
  "/learning",
  true,
);

const REMOVALS = {
  enrolled: ", with all speech that was learned or is waiting to be. The voiceprint is rebuilt from the rest",
  learned: ", and the voiceprint is rebuilt from the rest",
};

export const removeRecording = (speaker, recording) =>
  confirming(
    "Remove recording",
    `“${recording.name}” is erased${REMOVALS[recording.status] ?? ""}.`,
    "DELETE",
    path`/recordings/${recording.id}`,
    true,
  )(speaker);

export const edit = (speaker) =>
  ask({
    title: "Edit details",
    fields: [field("Name", input("name", { value: speaker.name })), numbersField(speaker.numbers.join(", "))],
    action: "Save",
    submit: (form) =>
      send("PATCH", path`speakers/${speaker.id}`, { name: form.get("name"), numbers: numbersOf(form) }),
  });

export const watch = (speaker) =>
  ask({
    title: "Add to the watchlist",
    text: "Any call in this voice raises an alert, and is never verified.",
    fields: [
      field("Legal basis", input("basis", { required: true })),
      field(
        "Days until it expires",
        input("days", { type: "number", min: 1, max: 3650, placeholder: "The default" }),
      ),
    ],
    action: "Add to watchlist",
    danger: true,
    async submit(form) {
      const listed = await send("PUT", path`speakers/${speaker.id}/watchlist`, {
        legal_basis: form.get("basis"),
        days: Number(form.get("days")) || undefined,
      });
      if (listed.warnings.length) toast(listed.warnings.join(". "), "warn");
      return listed;
    },
  });

/** With no `speaker`, asks whose: someone who was never enrolled can opt out too. */
export const optOut = (speaker) =>
  ask({
    title: "Record an opt-out",
    text: "Their voice is erased for good, their calls are no longer scored, and they cannot be enrolled.",
    fields: !speaker && [
      field("Speaker id", speakerInput({ required: true, pattern: "[^\\/]*[^\\/. ][^\\/]*" })),
      numbersField(),
    ],
    action: "Opt out",
    danger: true,
    submit: (form) =>
      send("PUT", path`speakers/${speaker?.id ?? form.get("speaker").trim()}/opt-out`, {
        numbers: speaker ? [] : numbersOf(form),
      }),
  });
