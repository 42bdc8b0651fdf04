// A training job's curves, as they arrive.

import { chart, curveLegend, curves, panel, panelHeight, panels } from "../charts.js";
import { card, empty, fill, h, loading, paged, select } from "../dom.js";

const REDRAW_MS = 400;

// One set of curves for each recipe. It shows the one with the most rounds, until one is chosen.
export function liveCurves() {
  const runs = new Map();
  const [picker, body] = [h("span"), h("div", loading("Waiting for the first round"))];
  let [chosen, shown, timer, drawn] = [null, null, null, new Map()];

  function traces(output) {
    const points = runs.get(shown);
    const of = (side) => points[0][side] && points.map((point) => point[side][output]);
    return curves(
      points.map((point) => point.round),
      of("training"),
      of("validation"),
    );
  }

  function draw(outputs, page) {
    const height = panelHeight(outputs.length);
    drawn = new Map(
      page
        .map((at) => outputs[at])
        .map((output) => [
          output,
          chart(`Loss of ${output}`, height, traces(output), { xaxis: { title: "round" } }),
        ]),
    );
    return panels([...drawn].map(([output, element]) => panel(output, element)));
  }

  function redraw() {
    timer = null;
    const reach = (key) => runs.get(key).at(-1).round * (runs.get(key)[0].validation ? 1 : 1e-9);
    const [isFirst, before] = [shown === null, shown];
    shown =
      chosen ?? [...runs.keys()].reduce((best, key) => (reach(key) > reach(best) ? key : best));
    if (
      runs.size > 1 &&
      (shown !== before || picker.querySelectorAll("option").length !== runs.size)
    ) {
      fill(
        picker,
        select([...runs.keys()], shown, (key) => ((chosen = key), redraw()), "Recipe"),
      );
    }
    const outputs = [
      ...new Set([...runs.values()].flatMap((points) => Object.keys(points[0].training))),
    ];
    if (isFirst)
      fill(
        body,
        paged(outputs, "outputs", (page) => draw(outputs, page)),
      );
    else drawn.forEach((element, output) => element.update(traces(output)));
  }

  return {
    element: card("Each output's loss", [curveLegend(), picker], body),
    add(point) {
      const key = point.stage === "fit" ? point.recipe : `${point.recipe} (${point.stage})`;
      runs.set(key, [...(runs.get(key) ?? []).filter((old) => old.round < point.round), point]);
      timer ??= setTimeout(redraw, shown === null ? 0 : REDRAW_MS);
    },
    end: () => runs.size || fill(body, empty("No round was run")),
  };
}
