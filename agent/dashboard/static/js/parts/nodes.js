import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { badge, table } from "./widgets.js";

const LATE_SECONDS = 1;

function health(node) {
  const troubles = [
    !node.ready && ["warn", "Taking no calls"],
    !node.redis && ["bad", "Redis unreachable"],
    !node.database && ["bad", "Database unreachable"],
    node.refusing && ["bad", "Overloaded: refusing calls"],
    node.reduced && !node.refusing && ["warn", "Overloaded: scoring less"],
    node.lag_seconds > LATE_SECONDS && ["warn", "Falling behind"],
    node.verdicts_unpublished > 0 && ["warn", `${plural(node.verdicts_unpublished, "verdict")} unpublished`],
    node.rebuilding > 0 && ["wait", `Rebuilding ${plural(Number(node.rebuilding), "voiceprint")}`],
  ].filter(Boolean);
  if (!troubles.length) return badge({ tone: "good", glyph: "check", label: "Healthy" });
  return h(
    "div.badges",
    troubles.map(([tone, label]) => badge({ tone, glyph: "warning", label })),
  );
}

const COLUMNS = {
  Node: (node) => h("bdi", node.node),
  Health: health,
  Profile: (node) => node.profile,
  "Live calls": (node) => count(node.calls),
  Workers: (node) => [node.workers, node.workers_replaced > 0 && ` (${node.workers_replaced} replaced)`],
  Load: (node) => `${Math.round(node.load * 100)}%`,
  Lag: (node) => `${count(Math.round(node.lag_seconds * 1000))} ms`,
  Voiceprints: (node) => count(node.speakers),
};

export const nodeTable = (nodes) => table(COLUMNS, nodes);
