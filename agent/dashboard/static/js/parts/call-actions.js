import { may, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask } from "./dialog.js";
import { barringAlerts } from "./verdict.js";
import {
  button,
  checkbox,
  consentField,
  field,
  input,
  learnField,
  reporting,
  speakerInput,
} from "./widgets.js";

export const MARKS_TEACH = "Genuine lets a call's speech be learned, and fraudulent erases that speech.";

/** The buttons for a live call. They are made once, so that focus lasts; `update` takes each event. */
export function callActions(signal) {
  let event;
  const control = (name, body, method = "POST") => send(method, path`calls/${event.call_id}/${name}`, body);

  const claim = () =>
    ask({
      signal,
      title: "Who does the caller claim to be?",
      fields: field("Speaker id", speakerInput({ value: event.claim }), "Leave it empty to clear the claim."),
      action: "Set claim",
      submit: (form) => control("claim", { speaker: form.get("speaker").trim() || null }, "PUT"),
    });

  const challenge = () =>
    ask({
      signal,
      title: "Start a challenge",
      text: "The caller must say six random digits in the claimed voice, and is not verified until they have.",
      fields:
        event.controls.includes("play") && checkbox("speak", "Have Callprint say the digits to the caller"),
      action: "Start challenge",
      submit: (form) => control("challenge", { speak: form.has("speak") }),
    });

  const enroll = () =>
    ask({
      signal,
      title: "Enroll this caller",
      text: "Their speech on this call goes towards their voiceprint.",
      fields: [
        field("Speaker id", speakerInput({ value: event.claim, required: true })),
        consentField(),
        learnField("If they are enrolled already, clearing this erases what was learned."),
        checkbox("vouched", "I have verified who they are by other means", { required: true }),
      ],
      action: "Enroll",
      submit: (form) =>
        control("enrollment", {
          speaker: form.get("speaker").trim(),
          consent: form.get("consent"),
          learn: form.has("learn"),
        }),
    });

  const transfer = () =>
    ask({
      signal,
      title: "Transfer the call",
      fields: field("To", input("target", { required: true }), "An extension, a number or a SIP address."),
      action: "Transfer",
      submit: (form) => control("transfer", { target: form.get("target").trim() }),
    });

  const hangUp = () =>
    ask({
      signal,
      title: "Hang up on this caller?",
      action: "Hang up",
      danger: true,
      submit: () => control("hangup"),
    });

  const buttons = {
    claim: button("Set claim", claim),
    challenge: button("Challenge", challenge),
    enroll: button("Enroll caller", enroll),
    pause: button(
      "Pause",
      reporting(() => control(event.paused ? "resume" : "pause")),
    ),
    transfer: button("Transfer", transfer),
    hangup: button("Hang up", hangUp, "caution"),
  };

  function update(latest) {
    event = latest;
    const obstacles = {
      challenge: !event.claim && "Set the claim first",
      enroll: barringAlerts(event).length
        ? "Nobody can be enrolled from a call with this alert"
        : event.enrollment?.state === "collecting" && "Already enrolling",
      transfer: !event.controls.includes("transfer") && "This kind of call cannot be transferred",
    };
    for (const [name, obstacle] of Object.entries(obstacles)) {
      Object.assign(buttons[name], { disabled: Boolean(obstacle), title: obstacle || "" });
    }
    buttons.pause.lastChild.data = event.paused ? "Resume" : "Pause";
  }

  return { element: h("div.actions", may("operator") && Object.values(buttons)), update };
}

/** Says whether an ended call was truly from the person claimed. Pressing a mark again clears it. */
export function markButtons(call) {
  let { mark } = call;
  const toggle = (value) => async () => {
    ({ mark } = await send("PUT", path`calls/${call.call_id}/mark`, { mark: mark === value ? null : value }));
    show();
  };
  const choice = (value, label, tone) =>
    h(
      "button",
      {
        type: "button",
        value,
        "data-tone": tone,
        disabled: !may("operator"),
        onclick: reporting(toggle(value)),
      },
      label,
    );
  const choices = [choice("genuine", "Genuine", "good"), choice("fraudulent", "Fraudulent", "bad")];
  const show = () => choices.forEach((each) => each.setAttribute("aria-pressed", each.value === mark));
  show();
  return h("div.segments", { role: "group", "aria-label": "Mark this call" }, choices);
}
