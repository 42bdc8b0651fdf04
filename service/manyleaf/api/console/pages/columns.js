// What each column of a table is for.

import { fill, h, name, paged, select, table } from "../dom.js";
import { count } from "../format.js";

const KINDS = ["number", "category", "boolean", "date", "time"];
const USES = [
  ["feature", "feature"],
  ["ignore", "leave out"],
  ["time_column", "time order"],
  ["group_column", "group"],
  ["weight_column", "row weight"],
];
const PAGE_SIZE = 40;

export function columnChooser(previews) {
  const columns = previews.map((own) => ({
    ...own,
    use: own.left_out ? "ignore" : "feature",
    isTarget: false,
  }));
  const names = (test) => columns.filter(test).map((own) => own.name);
  const tally = h("strong");
  const recount = () => fill(tally, count(names((own) => own.isTarget).length, "target"));

  function row(column) {
    const use = select(USES, column.use, (own) => (column.use = own), `Use of ${column.name}`);
    const kinds = column.kind ? KINDS : [[null, "–"], ...KINDS];
    const kind = select(
      kinds,
      column.given ?? column.kind,
      (own) => (column.given = own),
      `Kind of ${column.name}`,
    );
    const box = h("input", {
      type: "checkbox",
      checked: column.isTarget,
      "aria-label": `Predict ${column.name}`,
    });
    box.onchange = () => {
      use.disabled = kind.disabled = column.isTarget = box.checked;
      recount();
    };
    use.disabled = kind.disabled = column.isTarget;
    const remark = column.problem
      ? h(".bad-text", column.problem)
      : column.left_out && h(".hint", column.left_out);
    const values = h(".values", column.values.join("  ·  "));
    return [
      h("label.row.unwrapped", box, name(column.name)),
      use,
      kind,
      column.missing ?? "–",
      [values, remark],
    ];
  }

  const draw = (page) =>
    table(
      ["Predict", "Or use as", "Kind", "#Missing", "First values"],
      page.map((at) => row(columns[at])),
    );
  const list = paged(
    names(() => true),
    "columns",
    draw,
    PAGE_SIZE,
  );
  const mark = (text, isTarget) => {
    const onclick = () => {
      list.matches().forEach((at) => (columns[at].isTarget = isTarget));
      list.redraw();
      recount();
    };
    return columns.length > PAGE_SIZE && h("button", { onclick }, text);
  };
  recount();

  function roles() {
    const used = (use) => names((own) => !own.isTarget && own.use === use);
    const found = { targets: names((own) => own.isTarget) };
    if (!found.targets.length) throw new Error("Tick at least one column to predict.");
    for (const [use, text] of USES.slice(2)) {
      if (used(use).length > 1) throw new Error(`Only one column can be the ${text}.`);
      found[use] = used(use)[0];
    }
    // A column that would be left out is kept by naming its kind.
    const kindOf = (own) => own.given ?? (own.left_out ? "category" : own.kind);
    const changed = columns.filter(
      (own) =>
        !own.isTarget && ["feature", "time_column"].includes(own.use) && kindOf(own) !== own.kind,
    );
    const ignore = names((own) => !own.isTarget && own.use === "ignore" && !own.left_out);
    return {
      ...found,
      ignore,
      kinds: Object.fromEntries(changed.map((own) => [own.name, kindOf(own)])),
    };
  }

  const tools = h(".row", tally, mark("Predict all that match", true), mark("Clear those", false));
  return { element: h(".stack", list, tools), roles };
}
