import { get, send, upload } from "../api.js";
import {
  action,
  card,
  failure,
  field,
  fill,
  h,
  heading,
  hint,
  loading,
  note,
  select,
  show,
  toggle,
} from "../dom.js";
import { bytes, count } from "../format.js";
import { datasetChoices, readingOptions } from "../tables.js";
import { columnChooser } from "./columns.js";

const PRESETS = {
  plain: "One quick run with fixed settings.",
  auto: "Races a few recipes on held-out rows, and stops when they stop improving.",
  best: "Averages many fits. It takes several times as long as auto.",
};

export async function trainPage() {
  const steps = h(".stack");
  const stored = await get("/datasets", { limit: 50 });
  const take = (file) =>
    file &&
    show(steps, async () => tableSteps(await upload(file)), {
      waiting: loading(`Uploading ${file.name}`),
    });
  const input = h("input", {
    type: "file",
    "aria-label": "Table",
    onchange: () => take(input.files[0]),
  });
  const drop = h(
    "label.drop",
    input,
    h("strong", "Drop a table here, or choose a file"),
    hint("CSV, Excel, Parquet, Arrow, JSON or ARFF, as it was saved"),
  );
  drop.ondragover = (event) => event.preventDefault();
  drop.ondrop = (event) => {
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  };
  const choices = [[null, "Use an earlier upload"], ...datasetChoices(stored)];
  const earlier =
    stored.length > 0 &&
    select(choices, null, (own) => own && show(steps, () => tableSteps(own)), "Earlier uploads");
  return [heading("Train a model"), card("1. Table", earlier, drop), steps];
}

function tableSteps(dataset) {
  const options = {};
  const rest = h(".stack");
  const reading = readingOptions(options, () => read());
  function read(known) {
    show(rest, async () => {
      try {
        if (known?.problem) throw new Error(known.problem.detail);
        const preview = known?.preview ?? (await get(`/datasets/${dataset.id}/preview`, options));
        return laterSteps(dataset, options, preview);
      } catch (error) {
        reading.open = true;
        return failure(error);
      }
    });
  }
  read(dataset);
  const about = h(
    ".row",
    h("strong", dataset.name ?? "The table"),
    h("span.hint", bytes(dataset.bytes)),
  );
  return [h(".card.stack", about, reading), rest];
}

function laterSteps(dataset, options, preview) {
  const columns = columnChooser(preview.columns);
  const size =
    preview.rows === null
      ? `judged by the first ${count(preview.rows_read, "row")}`
      : count(preview.rows, "row");
  const about = h("span.hint", `${count(preview.columns.length, "column")}, ${size}`);
  const findings = preview.findings.map((text) => note("warn", text));
  return [
    card("2. Columns", about, h(".stack", findings, columns.element)),
    settings(dataset, options, columns),
  ];
}

function settings(dataset, options, columns) {
  const stem = (dataset.name ?? "")
    .replace(/\..*/, "")
    .replace(/[^A-Za-z0-9_-]+/g, "-")
    .replace(/^[_-]+/, "");
  const model = h("input", { value: stem.slice(0, 64) || "model" });
  const limit = h("input", { type: "number", min: 1, placeholder: "none" });
  const more = h("input", { placeholder: '{"loss": "poisson"}', spellcheck: false });
  const chosen = { preset: "auto", task: undefined, promote: "never" };
  const [about, errors] = [hint(PRESETS.auto), h("div")];
  const presets = toggle(
    Object.keys(PRESETS).map((own) => [own, own]),
    "auto",
    (own) => fill(about, PRESETS[(chosen.preset = own)]),
  );
  const tasks = [[undefined, "infer it"], "regression", "multilabel", "multiclass"];
  const promotions = [
    ["never", "do not go live"],
    ["if_better", "go live if better"],
    ["always", "go live"],
  ];

  const start = action("button.primary", "Train", errors, async () => {
    const { preset, ...rest } = chosen;
    const params = {
      preset,
      time_limit: limit.value ? Number(limit.value) : undefined,
      ...parsed(more.value),
    };
    const order = {
      model: model.value,
      dataset: dataset.id,
      params,
      ...rest,
      ...options,
      ...columns.roles(),
    };
    location.hash = `#/jobs/${(await send("POST", "/train", order)).id}`;
  });
  const fields = [
    field("Name", model),
    field(
      "Task",
      select(tasks, undefined, (own) => (chosen.task = own)),
    ),
    field(
      "If the name is taken",
      select(promotions, "never", (own) => (chosen.promote = own)),
    ),
    field("Time limit in seconds", limit),
    field("More parameters, as JSON", more),
  ];
  return card(
    "3. Settings",
    null,
    h(".stack", h(".row", presets, about), h(".fields", fields), errors, h(".row", start)),
  );
}

function parsed(text) {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The parameters are not valid JSON: ${error.message}`);
  }
}
