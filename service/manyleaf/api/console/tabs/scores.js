import { card, empty, h, hint, later, meter, name, note, paged, table } from "../dom.js";
import { count, metricName, number, percent } from "../format.js";
import { fit } from "./fit.js";

export function scoresTab({ version: { report }, path, outputs }) {
  const findings = report.findings.map((text) => note("warn", text));
  return [findings, scores(report), later(() => fit(path, outputs, report)), recipes(report)];
}

function scores(report) {
  const outputs = Object.keys(report.scores);
  if (!outputs.length) {
    const about = hint("Train with the preset auto, or with a validation set, to get them.");
    return h(".card", empty("No rows were held out, so there are no scores", about));
  }
  const others = Object.keys(report.metrics).filter((own) => own !== report.metric);
  function row(output) {
    const [score, constant] = [report.scores[output], report.baseline[output]];
    const gain = score !== null && constant > 0 ? 1 - score / constant : null;
    const bar =
      gain === null ? "–" : h(".row.unwrapped", meter(gain), h("span.amount", percent(gain)));
    return [
      name(output),
      number(score),
      number(constant),
      bar,
      ...others.map((own) => number(report.metrics[own].outputs[output], 3)),
    ];
  }
  const headings = [
    "Output",
    `#${metricName(report.metric)}`,
    "#A constant's",
    "Error removed",
    ...others.map((own) => `#${metricName(own)}`),
  ];
  const how = `${count(report.held_out_rows, "row")}: ${report.held_out}${report.refitted ? ", before the fit on all rows" : ""}`;
  const list = paged(outputs, "outputs", (page) =>
    table(
      headings,
      page.map((at) => row(outputs[at])),
    ),
  );
  return card("Held-out scores", h("span.hint", how), list);
}

function recipes({ attempts, params }) {
  const row = (own) => [
    own.recipe,
    number(own.rounds),
    number(own.loss),
    own.weight ? percent(own.weight) : own.finished ? "–" : "dropped",
  ];
  const tried =
    attempts.length > 0 &&
    table(["Recipe", "#Rounds", "#Held-out loss", "#Share of the model"], attempts.map(row));
  const given = Object.entries(params).filter(([, value]) => value !== null);
  const listed = h(
    ".pairs",
    given.map(([key, value]) => h("div", h("span.hint", key), name(JSON.stringify(value)))),
  );
  return card(
    "How it was made",
    null,
    h(".stack", tried, h("details", h("summary", "Parameters"), listed)),
  );
}
