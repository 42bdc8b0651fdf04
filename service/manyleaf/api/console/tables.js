// Choosing an uploaded table, and how it is read.

import { field, h, select } from "./dom.js";
import { when } from "./format.js";

const YES_NO = (yes, no) => [
  [undefined, "detect"],
  [true, yes],
  [false, no],
];

export const datasetChoices = (stored) =>
  stored.map((own) => [own, `${own.name ?? own.id.slice(0, 8)} · ${when(own.created_at)}`]);

export function readingOptions(options, onchange) {
  const set = (key) => (value) => {
    if (value === undefined || value === "") delete options[key];
    else options[key] = key === "missing" ? value.split(/\s+/).filter(Boolean) : value;
    onchange();
  };
  const text = (key, placeholder) =>
    h("input", { placeholder, onchange: ({ target }) => set(key)(target.value) });
  const fields = [
    field("Header", select(YES_NO("the first row", "none"), undefined, set("header"))),
    field("Sheet", text("sheet", "the only one")),
    field("Separator", text("separator", "detect")),
    field("Decimal mark", select([[undefined, "detect"], ".", ","], undefined, set("decimal"))),
    field("Dates", select(YES_NO("day first", "month first"), undefined, set("day_first"))),
    field("Time zone", text("time_zone", "each column's own")),
    field("Encoding", text("encoding", "detect")),
    field("Rows above the header", text("skip_rows", "detect")),
    field("Also missing", text("missing", "such as -200 -999")),
  ];
  return h("details", h("summary", "How the file is read"), h(".fields", fields));
}
