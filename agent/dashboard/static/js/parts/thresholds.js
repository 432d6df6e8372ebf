import { h } from "../lib/dom.js";
import { count, percent, plural, signed } from "../lib/format.js";
import { table } from "./widgets.js";

const REFERENCE_RATE = 0.001; // that the API's thresholds are for

const COLUMNS = {
  "Kind of voice": ({ voices, callers }) => [
    plural(voices, "voice"),
    h("small", `${count(callers)} tried by real calls`),
  ],
  Threshold: ({ threshold, calibrated }) => [
    h("b", signed(threshold, 2)),
    h("small", `Started at ${signed(calibrated, 2)}`),
  ],
  "False accepts at it": ({ false_accepts: { rate, count: passed, of, low, high } }) =>
    of
      ? [
          h("b", percent(rate)),
          ` (${count(passed)} of ${plural(of, "trial")})`,
          h("small", `95% interval: ${percent(low)} to ${percent(high)}`),
        ]
      : ["Not measured", h("small", "It takes 3 voices of a kind")],
};

/** The answer of `GET /v1/thresholds`. */
export const thresholdTable = ({ false_accept_rate: rate, kinds }) =>
  kinds.length
    ? [
        table(COLUMNS, kinds),
        h(
          "small",
          "Enrolled voices and lines that sound alike are one kind, and are tried against each other. ",
          "The interval counts each pair of voices once. ",
          `These thresholds are for ${percent(REFERENCE_RATE)} false accepts`,
          rate !== REFERENCE_RATE && `, and each call's is moved from there to this site's ${percent(rate)}`,
          ".",
        ),
      ]
    : h("p.muted", "No enrolled voice has been measured yet, so the calibrated threshold is in force.");
