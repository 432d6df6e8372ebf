import { get, may, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { seconds } from "../lib/format.js";
import { ask } from "./dialog.js";
import { recorder } from "./recorder.js";
import { checkbox, consentField, field, input, learnField, toast } from "./widgets.js";

const STOPS_LEARNING = "Clearing this erases what was learned.";
const STAYS_OFF = "Learning is off for them, and only an admin can turn it on.";

/** Enrolls someone new, or adds speech to `known`. Resolves to their id, or to null if cancelled. */
export async function enroll(known) {
  const site = await get("site");
  const closed = new AbortController();
  const consent = consentField();
  const microphone = recorder(closed.signal, site.enrollment_needs_seconds, () =>
    consent.querySelector("input").reportValidity(),
  );
  const limits = `Up to ${site.max_upload_bytes >> 20} MB and ${site.max_upload_seconds / 60} minutes in all.`;
  const files = h(
    "div.pair",
    { hidden: true },
    field("Audio files", input("audio", { type: "file", multiple: true }), limits),
    field(
      "Channel",
      input("channel", { type: "number", min: 1, placeholder: "Any" }),
      "If each side has its own.",
    ),
  );
  const source = (value, label) =>
    h("label", input("source", { type: "radio", value, checked: value === "microphone", onchange }), label);

  function onchange({ target }) {
    files.hidden = target.value !== "files";
    microphone.element.hidden = !files.hidden;
    microphone.take();
  }

  let speaker = known?.id;
  async function submit(form) {
    if (!known) speaker = form.get("speaker").trim();
    const audio = files.hidden ? [await microphone.take()] : form.getAll("audio");
    if (!audio[0]?.name)
      throw new Error(files.hidden ? "Record some speech first." : "Choose an audio file.");
    if (audio.reduce((sum, file) => sum + file.size, 0) > site.max_upload_bytes) {
      throw new Error(`The files are too large. ${limits}`);
    }
    if (!speaker || /^\.\.?$|\//.test(speaker))
      throw new Error("A speaker id cannot be blank or dots, or hold a slash.");
    const body = new FormData();
    for (const name of ["consent", "name", "number", "replace", ...(files.hidden ? [] : ["channel"])]) {
      if (form.get(name)) body.set(name, form.get(name));
    }
    body.set("learn", form.has("learn"));
    audio.forEach((file) => body.append("audio", file));
    const { speech_seconds, warnings } = await send("POST", path`speakers/${speaker}/enrollments`, body);
    toast(
      [`Enrolled, with ${seconds(speech_seconds)} of speech.`, ...warnings].join(" "),
      warnings.length ? "warn" : "good",
    );
  }

  const done = await ask({
    title: known ? "Add speech" : "Enroll a speaker",
    fields: [
      !known &&
        field(
          "Speaker id",
          input("speaker", { required: true, maxlength: 128 }),
          "What calls will claim, such as a customer number.",
        ),
      !known &&
        h(
          "div.pair",
          field("Name", input("name", { placeholder: "Optional" })),
          field("Phone number", input("number", { type: "tel", placeholder: "Optional" })),
        ),
      consent,
      learnField(known?.enrolled && (known.learn ? STOPS_LEARNING : STAYS_OFF)),
      h(
        "div.segments",
        { role: "radiogroup", "aria-label": "Speech from" },
        source("microphone", "Microphone"),
        source("files", "Files"),
      ),
      microphone.element,
      files,
      known?.enrolled &&
        may("admin") &&
        checkbox("replace", "Replace their voice: erase the recordings held now"),
    ],
    action: "Enroll",
    submit,
  });
  closed.abort();
  return done ? speaker : null;
}
