// Partial dependence: a chart for each output, by one feature at a time.

import { chart, colour, namedAxis, panel, panelHeight, panels, plain } from "../charts.js";
import { h, hint, paged, select } from "../dom.js";
import { cell, count, number } from "../format.js";

export function dependence({ rows, dependence: features }) {
  let shown = features[0];
  const { outputs } = shown;
  function figure(at) {
    const { feature, kind, points, values } = shown;
    const isNamed = kind !== "number" && kind !== "date";
    const trace = {
      x: isNamed ? [...points.keys()] : points,
      y: values.map((row) => row[at]),
      hovertext: points.map((point, place) =>
        plain(`${cell(point)}: ${number(values[place][at])}`),
      ),
      hoverinfo: "text",
      mode: kind === "category" || kind === "boolean" ? "markers" : "lines+markers",
      marker: { color: colour("good"), size: isNamed ? 9 : 4 },
    };
    const xaxis = { title: plain(feature), ...(isNamed && namedAxis(points.map(cell), 10)) };
    return panel(
      outputs[at],
      chart(`${outputs[at]} by ${feature}`, panelHeight(outputs.length), [trace], { xaxis }),
    );
  }
  const list = paged(outputs, "outputs", (page) => panels(page.map(figure)));
  const picker = select(
    features.map((own) => [own, own.feature]),
    shown,
    (own) => ((shown = own), list.redraw()),
    "Feature",
  );
  return h(
    ".stack",
    h(
      ".row",
      picker,
      hint(`The mean prediction over ${count(rows, "row")}, with this feature set to each value.`),
    ),
    list,
  );
}
