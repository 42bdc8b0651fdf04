import { download, follow, get, send } from "../api.js";
import { chart, curveLegend, curves, panel, panelHeight, panels } from "../charts.js";
import {
  action,
  card,
  empty,
  failure,
  fill,
  h,
  heading,
  hint,
  loading,
  meter,
  name,
  note,
  paged,
  select,
  table,
} from "../dom.js";
import { count, duration, metricName, number, percent } from "../format.js";
import { statusBadge } from "./jobs.js";

const REDRAW_MS = 400;

export async function jobPage(signal, id) {
  const job = await get(`/jobs/${id}`);
  const [top, summary, errors] = [h("div"), h(".card.stack"), h("div")];
  const live = job.kind === "train" && liveCurves();
  function update(now) {
    fill(top, heading([`${now.kind} ${now.model}`, statusBadge(now)], actions(now, errors)));
    fill(summary, progress(now), outcome(now), now.data && dataNotes(now.data));
    if (live && now.finished_at) live.end();
  }
  update(job);
  follow(id, signal, { job: update, curve: live.add }).catch((error) => {
    if (!signal.aborted)
      fill(
        errors,
        failure(error, () => dispatchEvent(new Event("hashchange"))),
      );
  });
  return [top, errors, summary, live && live.element];
}

function actions(job, errors) {
  if (!job.finished_at)
    return action("button", "Cancel", errors, () => send("POST", `/jobs/${job.id}/cancel`));
  if (job.version)
    return h(
      "a.button.primary",
      { href: `#/models/${job.model}@${job.version}` },
      "Open the model",
    );
  if (job.status !== "succeeded" || !job.task.format) return null;
  const file = `${job.model}-${job.kind}.${job.task.format}`;
  return action("button.primary", "Download", errors, () =>
    download(`/jobs/${job.id}/result`, file),
  );
}

function progress(job) {
  const round = job.training;
  let text = round ? `${round.stage}: ${round.recipe}, round ${round.round}` : "Reading the table";
  if (job.status === "queued") text = "Waiting for its turn";
  if (job.finished_at) return hint(`It ran for ${duration(job.seconds)}.`);
  return [
    h(".heading", h("span", text), h("span.hint", percent(job.progress))),
    meter(job.progress),
  ];
}

function outcome(job) {
  if (job.error) return note("bad", job.error);
  if (job.version) {
    return note("good", `Made version ${job.version}. Now ${job.live_reason}.`);
  }
  if (!job.comparison) return job.result && hint(`${count(job.result.rows, "row")} scored.`);
  const sides = job.comparison.models;
  const rows = Object.keys(sides[0].metrics).map((metric) => [
    metricName(metric),
    ...sides.map((side) => number(side.metrics[metric]?.overall)),
  ]);
  return table(["Metric", ...sides.map((side) => name(side.model))], rows);
}

function dataNotes(data) {
  const sizes = [
    count(data.rows, "row"),
    count(data.features, "feature"),
    count(data.outputs, "output"),
  ];
  return [hint([data.task, ...sizes].join(" · ")), data.findings.map((text) => note("warn", text))];
}

// One set of curves for each recipe. It shows the one with the most rounds, until one is chosen.
function liveCurves() {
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
