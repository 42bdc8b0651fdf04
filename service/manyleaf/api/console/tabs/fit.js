// Each output's learning curves, and its predicted against actual values.

import { get } from "../api.js";
import {
  chart,
  colour,
  curveLegend,
  curves,
  legend,
  panel,
  panelHeight,
  panels,
} from "../charts.js";
import { card, empty, fill, h, paged, toggle } from "../dom.js";
import { metricName } from "../format.js";

const OUTPUTS_AT_ONCE = 1000;

export async function fit(path, total, report) {
  const offsets = Array.from(
    { length: Math.ceil(total / OUTPUTS_AT_ONCE) },
    (_, at) => at * OUTPUTS_AT_ONCE,
  );
  const pieces = await Promise.all(
    offsets.map((offset) => get(`${path}/fit`, { offset, limit: OUTPUTS_AT_ONCE })),
  );
  const [{ rounds, metric }, outputs] = [pieces[0], pieces.flatMap((piece) => piece.outputs)];
  const height = panelHeight(total);
  const views = {
    actual: (own) => againstActual(own, height, report.params.loss === "lambdarank"),
    curves: (own) => {
      const axes = { xaxis: { title: "round" }, yaxis: { title: metricName(metric) } };
      return chart(
        `Loss of ${own.output}`,
        height,
        curves(rounds, own.training, own.validation),
        axes,
      );
    },
  };
  const legends = {
    actual: () => legend(["good", "held-out rows with like predictions: mean ± 1 s.d."]),
    curves: curveLegend,
  };
  const choices = [
    outputs.some((own) => own.calibration.length) && ["actual", "Predicted against actual"],
    rounds.length > 0 && ["curves", "Learning curves"],
  ].filter(Boolean);
  if (!choices.length) return null;
  let view = choices[0][0];
  const key = h("span", legends[view]());
  const draw = (page) =>
    panels(page.map((at) => panel(outputs[at].output, views[view](outputs[at]))));
  const list = paged(
    outputs.map((own) => own.output),
    "outputs",
    draw,
  );
  const switcher = toggle(choices, view, (own) => {
    fill(key, legends[(view = own)]());
    list.redraw();
  });
  return card("Fit", [key, switcher], list);
}

function againstActual({ output, calibration: groups }, height, isRanking) {
  if (!groups.length) return empty("No known values");
  const of = (key) => groups.map((group) => group[key]);
  const ends = [Math.min(...of("predicted")), Math.max(...of("predicted"))];
  const largest = Math.max(...of("rows"));
  const ideal = {
    x: ends,
    y: ends,
    mode: "lines",
    line: { color: colour("faint"), dash: "dot", width: 1.5 },
    hoverinfo: "skip",
  };
  const points = {
    x: of("predicted"),
    y: of("actual"),
    customdata: of("rows"),
    mode: "markers",
    marker: {
      color: colour("good"),
      opacity: 1,
      line: { width: 0 },
      size: of("rows").map((rows) => 4 + 7 * Math.sqrt(rows / largest)),
    },
    error_y: { array: of("spread"), color: colour("good-line"), thickness: 2, width: 0 },
    hovertemplate: "%{customdata} rows: predicted %{x:.4g}, actual %{y:.4g}<extra></extra>",
  };
  const axes = { xaxis: { title: "predicted" }, yaxis: { title: "actual" } };
  // A ranking's scores have an order, but not the targets' scale.
  return chart(
    `Predicted against actual ${output}`,
    height,
    isRanking ? [points] : [ideal, points],
    axes,
  );
}
