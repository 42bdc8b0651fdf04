import { follow, get, send } from "../api.js";
import { chart, colour, namedAxis, plain } from "../charts.js";
import { card, empty, fill, h, hint, loading, select, show, toggle } from "../dom.js";
import { number, percent } from "../format.js";
import { datasetChoices, readingOptions } from "../tables.js";
import { dependence } from "./dependence.js";

const FEATURES_SHOWN = 25;
const MEASURES = {
  gain: ["Gain", "Each feature's share of what the model gained for each output."],
  shap: [
    "Mean |SHAP|",
    "Each feature's share of how far the features move each output on these rows.",
  ],
  permutation: [
    "Permutation",
    "Each feature's share of how much worse each output gets when one is shuffled.",
  ],
};

export async function importanceTab({ path, reference, signal }) {
  const [gain, stored] = await Promise.all([
    get(`${path}/importance`, { top: FEATURES_SHOWN }),
    get("/datasets", { limit: 50 }),
  ]);
  const [top, below] = [h("div", heatMaps([gain])), h("div")];

  async function measure(dataset) {
    const { id } = await send("POST", "/inspect", {
      model: reference,
      dataset: dataset.id,
      ...options,
    });
    const job = await follow(id, signal, {});
    if (job.status !== "succeeded") throw new Error(job.error ?? "The job was cancelled.");
    const found = await get(`/jobs/${id}/result`);
    fill(top, heatMaps(found.importance));
    return h(
      ".stack",
      dependence(found),
      found.findings.map((text) => hint(text)),
    );
  }

  const options = {};
  let chosen = null;
  const choose = (own) =>
    (chosen = own) && show(below, () => measure(own), { waiting: loading("Measuring") });
  const reading = stored.length > 0 && readingOptions(options, () => choose(chosen));
  const picker =
    stored.length > 0 &&
    select([[null, "Choose a table"], ...datasetChoices(stored)], null, choose, "Table");
  const about = stored.length
    ? "Choose an uploaded table above"
    : "Upload a table on the page Train";
  fill(
    below,
    empty(
      about,
      hint("Its rows give partial dependence, and importance by SHAP and by permutation."),
    ),
  );
  return [top, card("Partial dependence", picker, h(".stack", below, reading))];
}

function heatMaps(tables) {
  const body = h(".stack");
  const draw = (own) => fill(body, hint(MEASURES[own.by][1]), heatMap(own));
  const first = tables[1] ?? tables[0];
  draw(first);
  const measures =
    tables.length > 1 &&
    toggle(
      tables.map((own) => [own, MEASURES[own.by][0]]),
      first,
      draw,
    );
  return card("Importance by output", measures, body);
}

function heatMap({ by, features, outputs, values }) {
  // Gains come as shares, and perhaps without the lesser features.
  const totals = outputs.map((_, at) =>
    by === "gain" ? 1 : values.reduce((sum, row) => sum + Math.max(row[at], 0), 0),
  );
  const rows = values
    .map((row, at) => ({
      feature: features[at],
      row,
      shares: row.map((value, output) => Math.max(value, 0) / (totals[output] || 1)),
    }))
    .map((own) => ({ ...own, largest: Math.max(...own.shares) }))
    .sort((first, second) => second.largest - first.largest)
    .slice(0, FEATURES_SHOWN);
  const describe = (own, at) =>
    plain(
      `${own.feature} → ${outputs[at]}: ${percent(own.shares[at], 1)}${by === "gain" ? "" : ` (${number(own.row[at], 3)})`}`,
    );
  const gap = outputs.length > 60 ? 0 : 2;
  const trace = {
    type: "heatmap",
    z: rows.map((own) => own.shares),
    hovertext: rows.map((own) => outputs.map((_, at) => describe(own, at))),
    hoverinfo: "text",
    texttemplate: outputs.length <= 26 ? "%{z:.0%}" : "",
    zmin: 0,
    zmax: rows[0].largest || 1,
    colorscale: [
      [0, colour("well")],
      [0.3, colour("good-line")],
      [1, colour("good-deep")],
    ],
    colorbar: { tickformat: ".0%", thickness: 10, outlinewidth: 0 },
    xgap: gap,
    ygap: 2,
  };
  const yaxis = { ...namedAxis(rows.map((own) => own.feature)), autorange: "reversed" };
  const element = chart("Importance of features by output", 90 + 24 * rows.length, [trace], {
    xaxis: { ...namedAxis(outputs), side: "top" },
    yaxis,
  });
  element.style.maxWidth = `${360 + 150 * outputs.length}px`;
  return element;
}
