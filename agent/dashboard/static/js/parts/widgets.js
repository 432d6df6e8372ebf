import { get, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { batched } from "../lib/timing.js";
import { icon } from "./icons.js";

const TOAST_MS = 8_000;
let pickers = 0;

export const button = (label, onclick, kind = "plain", glyph = null) =>
  h(`button.button.${kind}`, { type: "button", onclick }, glyph && icon(glyph), label);

export const badge = ({ tone, glyph, label }) => h("span.badge", { "data-tone": tone }, icon(glyph), label);

export const notice = (tone, ...text) =>
  h("p.notice", { "data-tone": tone }, icon("warning"), h("span", text));

export const card = (title, ...content) => h("section.card", h("h2", title), content);

export const empty = (title, ...text) => h("div.empty", h("strong", title), h("p", text));

export const stat = (label, value, note) =>
  h("div.stat", h("span", label), h("strong", value), h("small", note));

export const heading = (title, subtitle, ...actions) =>
  h("header.heading", h("div", h("h1", title), subtitle && h("p", subtitle)), h("div.actions", actions));

export const backLink = (href, label) => h("a.back", { href }, icon("back"), label);

/** Pairs of a name and a value. Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** `columns` maps each title to a function that gives its cell for an item. */
export function table(columns, items) {
  const titles = Object.keys(columns).map((title) => h("th", { scope: "col" }, title));
  const rows = items.map((item) =>
    h(
      "tr",
      Object.values(columns).map((cell) => h("td", cell(item))),
    ),
  );
  return h("div.table", h("table", h("thead", h("tr", titles)), h("tbody", rows)));
}

export const field = (label, control, hint) =>
  h("div.field", h("label", h("span", label), control), hint && h("small", hint));

export const input = (name, attributes) => h("input", { name, autocomplete: "off", ...attributes });

export const checkbox = (name, label, attributes) =>
  h("label.check", input(name, { type: "checkbox", value: "true", ...attributes }), label);

export const search = (name, label) =>
  input(name, { type: "search", placeholder: label, "aria-label": label });

export const select = (name, label, options) =>
  h(
    "select",
    { name, "aria-label": label },
    Object.entries(options).map(([value, text]) => h("option", { value }, text)),
  );

export const consentField = () =>
  field("Consent", input("consent", { required: true, maxlength: 2000 }), "What they agreed to, and how.");

/** Goes with `consentField`. The API takes a missing `learn` as true, so send it either way. */
export const learnField = (hint) =>
  h(
    "div.field",
    checkbox("learn", "They also agree that their voiceprint learns from their calls", { checked: true }),
    hint && h("small", hint),
  );

/** An input for a speaker's id, which suggests the ones that exist. */
export function speakerInput(attributes) {
  const list = h("datalist", { id: `speakers-${++pickers}` });
  const suggest = batched(150, async () => {
    const { items } = await get(withQuery("speakers", { q: box.value, limit: 8 })).catch(() => ({
      items: [],
    }));
    fill(
      list,
      items.map(({ id, name }) => h("option", { value: id }, name)),
    );
  });
  const box = input("speaker", {
    list: list.id,
    maxlength: 128,
    oninput: suggest,
    onfocus: suggest,
    ...attributes,
  });
  return [box, list];
}

export function toast(message, tone = "quiet") {
  const shown = h("p.toast", { role: "alert", "data-tone": tone }, message);
  document.querySelector(".toast")?.remove();
  document.body.append(shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}

/** Wraps a handler, so that its failure is shown. */
export const reporting = (work) => (event) => work(event).catch((error) => toast(error.message, "bad"));

/** A table of descriptions, as options for `select`. */
export const labels = (described) =>
  Object.fromEntries(Object.entries(described).map(([name, { label }]) => [name, label]));
