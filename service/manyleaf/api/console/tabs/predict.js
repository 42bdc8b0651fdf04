import { get, send } from "../api.js";
import { panel, panels } from "../charts.js";
import { card, field, h, hint, name, paged, select, show, toggle } from "../dom.js";
import { cell, number, percent, signed } from "../format.js";

const FIELDS_SHOWN = 24;
const TYPING_MS = 250;

export async function predictTab({ path, reference, version }) {
  const { features, task } = version.schema;
  const typical = await get(`${path}/typical`);
  const row = features.map((feature) => typical[feature.name]);
  const results = h(".stack");
  let [mode, timer, list] = ["shap", null, null];

  async function explain() {
    const [found] = (await send("POST", "/explain", { model: reference, rows: [row], mode }))
      .explanations;
    if (task !== "regression") found.sort((first, second) => second.prediction - first.prediction);
    const draw = (page) => panels(page.map((at) => explained(found[at], task)));
    const search = list?.querySelector("input")?.value;
    list = paged(
      found.map((own) => own.output),
      "outputs",
      draw,
    );
    if (search) Object.assign(list.querySelector("input"), { value: search }).oninput();
    return [hint(about(mode)), list];
  }

  const update = () => show(results, explain, results.firstChild ? { waiting: null } : {});
  const setter = (at) => (value) => {
    row[at] = value;
    clearTimeout(timer);
    timer = setTimeout(update, TYPING_MS);
  };
  const input = (at) =>
    field(features[at].name, control(features[at], version.category_counts, row[at], setter(at)));
  const form = paged(
    features.map((own) => own.name),
    "features",
    (page) => h(".fields", page.map(input)),
    FIELDS_SHOWN,
  );
  const modes = toggle(
    [
      ["shap", "Drivers"],
      ["what_if", "If typical"],
    ],
    mode,
    (own) => ((mode = own), update()),
  );
  update();
  return [
    card(
      "A row",
      h("span.hint", "It starts at the typical values. An empty field is missing."),
      form,
    ),
    card("Its outputs", modes, results),
  ];
}

function control({ name, kind, categories = [] }, totals, value, set) {
  if (kind === "boolean")
    return select(
      [
        [true, "true"],
        [false, "false"],
        [null, "(missing)"],
      ],
      value,
      set,
    );
  if (kind === "category" && categories.length >= totals[name])
    return select([...categories, [null, "(missing)"]], value, set);
  function oninput({ target }) {
    const text = target.value.trim();
    const isPlainNumber = kind === "number" && /^-?\d*\.?\d+(e-?\d+)?$/i.test(text);
    set(text === "" ? null : isPlainNumber ? Number(text) : text);
  }
  return h("input", { value: value ?? "", placeholder: "missing", spellcheck: false, oninput });
}

function about(mode) {
  if (mode === "what_if")
    return "How each output would change if one feature alone had its typical value.";
  return "The features that moved each output furthest from its average (SHAP values).";
}

function explained({ output, prediction, drivers, units = "prediction" }, task) {
  const amounts = drivers.map((driver) => driver.contribution ?? driver.change);
  const largest = Math.max(...amounts.map(Math.abs)) || 1;
  const lines = drivers.map((driver, at) => {
    const bar = h(amounts[at] < 0 ? "span.down" : "span.up");
    bar.style.width = `${(Math.abs(amounts[at]) / largest) * 50}%`;
    const value = cell(driver.value) + ("set_to" in driver ? ` → ${cell(driver.set_to)}` : "");
    return h(
      "li",
      name(`${driver.feature} = ${value}`),
      h("span.swing", bar),
      h("span.amount", signed(amounts[at])),
    );
  });
  const moved = lines.filter((_, at) => amounts[at] !== 0);
  const answer = h(
    "strong.answer",
    task === "regression" ? number(prediction) : percent(prediction, 1),
  );
  return panel(
    output,
    moved.length
      ? [h("ul.drivers", moved), units !== "prediction" && hint(`in ${units} units`)]
      : hint("No feature makes a difference."),
    answer,
  );
}
