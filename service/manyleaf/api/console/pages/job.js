import { download, follow, get, send } from "../api.js";
import { action, failure, fill, h, heading, hint, meter, name, note, table } from "../dom.js";
import { count, duration, metricName, number, percent } from "../format.js";
import { liveCurves } from "./curves.js";
import { statusBadge } from "./jobs.js";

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
