import { h, percentOf } from "../lib/dom.js";
import { count, percent } from "../lib/format.js";

const MAX_LABELS = 6;

/**
 * Stacked bars. Each column has a `label`, and `values` in the order of `series`.
 * With `shares`, each column is drawn as parts of its own total.
 */
export function bars(series, columns, { shares = false } = {}) {
  const total = ({ values }) => values.reduce((sum, value) => sum + value, 0);
  const most = Math.max(1, ...columns.map(total));
  const every = Math.ceil(columns.length / MAX_LABELS);

  function column({ label, values }, index) {
    const whole = shares ? total({ values }) : most;
    const amount = (value) => (shares ? `${percent(value / whole)} (${count(value)})` : count(value));
    const parts = series.map((each, at) => `${each.label} ${amount(values[at])}`);
    const told = `${label}: ${whole ? parts.join(", ") : "none"}`;
    const piece = (value, at) =>
      value > 0 && h("i", { "data-tone": series[at].tone, style: { height: percentOf(value / whole) } });
    return h("div", { role: "img", title: told }, values.map(piece), index % every === 0 && h("span", label));
  }

  return [
    h("div.bars", h("small", shares ? "100%" : count(most)), columns.map(column)),
    series.length > 1 &&
      h(
        "ul.legend",
        series.map(({ label, tone }) => h("li", { "data-tone": tone }, label)),
      ),
  ];
}
