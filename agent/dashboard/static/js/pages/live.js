import { get, path, withQuery } from "../lib/api.js";
import { h, redrawer } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { follow } from "../lib/stream.js";
import { batched, repeat } from "../lib/timing.js";
import { CallRow } from "../parts/call-row.js";
import { barringAlerts } from "../parts/verdict.js";
import { badge, empty, heading, notice, search } from "../parts/widgets.js";

const PAINT_MS = 250;
const LINGER_MS = 5_000; // an ended call stays so long
const QUIET_MS = 2_000; // a call that no node lists is dropped, unless its events are still coming
const HOLD_MS = 1_500; // rows keep their places while the pointer is aiming at one, up to twice this

const GROUPS = [
  { label: "All calls", tone: "plain", has: () => true },
  { label: "Alerts", tone: "warn", has: (event) => event.alerts.length > 0 },
  { label: "Not a match", tone: "bad", has: (event) => event.decision === "reject" },
  { label: "Undecided", tone: "wait", has: (event) => event.decision === "undecided" },
  { label: "Verified", tone: "good", has: (event) => event.decision === "accept" },
];

function urgency({ ended, event }) {
  if (ended) return -1;
  const { alerts, decision } = event;
  return 4 * (barringAlerts(event).length > 0) + 2 * (alerts.length > 0) + (decision === "reject");
}

export function live({ signal }) {
  const rows = new Map(); // by call id, oldest first
  const rowOf = new WeakMap();
  let group = GROUPS[0];
  let connected = null;
  let aimedAt = -Infinity;
  let arrangedAt = 0;

  const repaint = batched(PAINT_MS, paint);
  const finder = search("q", "Search caller or claim");
  finder.oninput = paint;
  const tiles = GROUPS.map((each) => {
    const onclick = () => {
      group = each;
      paint();
    };
    return h("button.stat", { "data-tone": each.tone, onclick }, h("span", each.label), h("strong", "0"));
  });
  const list = h("ul.rows", {
    "aria-label": "Live calls",
    onpointermove: () => (aimedAt = performance.now()),
    onpointerleave: () => (aimedAt = -Infinity),
  });
  const [state, warning, blank] = [h("span"), h("div", { role: "alert" }), h("div")];
  const drawState = redrawer(state, (on) => on && badge({ tone: "good", glyph: "wave", label: "Live" }));
  const drawWarning = redrawer(warning, (lost) => lost && notice("warn", "Connection lost. Reconnecting…"));
  const drawBlank = redrawer(blank, (shown, any) => shown && (any ? empty("No call fits") : noCalls()));

  const viewport = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        rowOf.get(target).onScreen = isIntersecting;
        rowOf.get(target).paint(connected);
      }
    },
    { rootMargin: "400px" },
  );
  signal.addEventListener("abort", () => viewport.disconnect());

  function onEvent(event) {
    if (rows.has(event.call_id)) rows.get(event.call_id).take(event);
    else {
      const row = Object.assign(new CallRow(event), { joinedLate: event.type !== "call.started" });
      rows.set(event.call_id, row);
      rowOf.set(row.element, row);
      viewport.observe(row.element);
    }
    repaint();
  }

  function drop(row) {
    rows.delete(row.event.call_id);
    viewport.unobserve(row.element);
    repaint();
  }

  async function sync(within) {
    const asked = performance.now();
    for (let offset = 0, total = 1; offset < total; offset += 1000) {
      const page = await get(withQuery("calls", { offset, limit: 1000 }), within);
      page.items.forEach(onEvent);
      total = page.total;
    }
    for (const row of rows.values()) if (!row.ended && row.heardAt < asked - QUIET_MS) drop(row);
  }

  /** Fetches what came before we were looking, one call at a time, for the rows in view. */
  async function catchUp() {
    for (const row of rows.values()) {
      if (connected && row.onScreen && row.joinedLate) {
        row.joinedLate = false;
        await get(path`calls/${row.event.call_id}`, signal).then(
          (call) => row.take(call),
          () => {},
        );
        repaint();
      }
    }
  }

  function tidy() {
    for (const row of rows.values()) if (row.ended && performance.now() - row.heardAt > LINGER_MS) drop(row);
    if (aimedAt > 0) repaint();
  }

  function paint() {
    const all = [...rows.values()].reverse();
    const wanted = finder.value.trim().toLowerCase();
    const fits = ({ caller, callee, claim, match }) =>
      !wanted || [caller, callee, claim, match].some((text) => text?.toLowerCase().includes(wanted));
    const shown = all.filter(({ event }) => group.has(event) && fits(event));
    all.forEach((row) => row.paint(connected));
    if (performance.now() > Math.min(aimedAt, arrangedAt + HOLD_MS) + HOLD_MS) {
      arrangedAt = performance.now();
      arrange(
        list,
        shown.sort((a, b) => urgency(b) - urgency(a)).map((row) => row.element),
      );
    }
    GROUPS.forEach((each, index) => {
      const calls = all.filter((row) => !row.ended && each.has(row.event)).length;
      tiles[index].lastChild.firstChild.data = connected ? count(calls) : "–";
      tiles[index].classList.toggle("idle", !connected || !calls);
      tiles[index].setAttribute("aria-pressed", each === group);
    });
    drawState(connected);
    drawWarning(connected === false);
    drawBlank(connected && !list.firstChild, all.length > 0);
  }

  function onConnected(now) {
    connected = now;
    repaint();
  }

  paint();
  follow({ signal, sync, onEvent, onConnected });
  repeat(PAINT_MS, signal, catchUp);
  repeat(HOLD_MS, signal, tidy);
  const titles = ["Verdict", "Caller", "Claims to be", "Alerts"].map((title) => h("span", title));
  const head = h("div.row.head", { "aria-hidden": "true" }, h("div.summary", titles), h("span", "Evidence"));
  return [
    heading(["Live calls", state], null, finder),
    warning,
    h("div.stats", { role: "group", "aria-label": "Show" }, tiles),
    h("section.card.flush", head, list, blank),
  ];
}

const noCalls = () =>
  empty(
    "No calls right now",
    "They appear here as they come in. To see one, ",
    h("a", { href: "#/try" }, "call from this browser"),
    ".",
  );

/** Puts `elements` in `list` in this order, moving few of them, and keeps the focus. */
function arrange(list, elements) {
  const focused = document.activeElement;
  const kept = new Set(elements);
  for (const child of [...list.children]) if (!kept.has(child)) child.remove();
  let place = list.firstChild;
  for (const element of elements) {
    if (place?.nextSibling === element) {
      place.remove(); // it has gone down the list, and is put back when its turn comes
      place = element;
    }
    if (place === element) place = place.nextSibling;
    else list.insertBefore(element, place);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}
