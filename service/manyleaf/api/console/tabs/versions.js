import { send } from "../api.js";
import { action, badge, card, fill, h, hint, name, note, table } from "../dom.js";
import { bytes, metricName, number, when } from "../format.js";

const HIGHER_IS_BETTER = new Set([
  "r2",
  "auc",
  "average_precision",
  "accuracy",
  "f1",
  "ndcg",
  "concordance",
]);
const OUTPUTS_SHOWN = 100;

export function versionsTab({ model }) {
  const versions = model.versions.toReversed();
  const errors = h("div");
  const alias = `/models/${model.name}/aliases/current`;

  // The server refuses a version whose inputs or outputs differ, unless it is forced.
  const mover = (text, move) =>
    action("button", text, errors, async function attempt(force = false) {
      try {
        await move(force);
        dispatchEvent(new Event("hashchange"));
      } catch (error) {
        if (error.status !== 409 || force || !error.message.includes("force")) throw error;
        const anyway = action("button", "Do it anyway", errors, () => attempt(true));
        fill(errors, note("warn", h("span", error.message), anyway));
      }
    });

  const keys = (of) => [...new Set(versions.flatMap((own) => Object.keys(of(own.report))))];
  // Versions with different losses are comparable only by the metrics that they share.
  const byOutput = keys((report) => report.scores).flatMap((output) => {
    const has = (key) => versions.some((own) => output in (own.report.metrics[key]?.outputs ?? {}));
    return keys((report) => report.metrics)
      .filter(has)
      .slice(0, 1)
      .map((key) => [output, key]);
  });
  const measures = [
    ...keys((report) => report.metrics).map((key) => [
      `#${metricName(key)}`,
      (report) => report.metrics[key]?.overall,
      HIGHER_IS_BETTER.has(key),
    ]),
    ...byOutput
      .slice(0, OUTPUTS_SHOWN)
      .map(([output, key]) => [
        name(`${output}, ${metricName(key)}`),
        (report) => report.metrics[key]?.outputs[output],
        HIGHER_IS_BETTER.has(key),
      ]),
  ].map(([title, of, isHigher]) => {
    const known = versions
      .map((own) => of(own.report))
      .filter((value) => typeof value === "number");
    return { title, of, best: known.length > 1 && (isHigher ? Math.max : Math.min)(...known) };
  });

  function row({ version, report, created_at, bytes: size }) {
    const aliases = Object.keys(model.aliases).filter((key) => model.aliases[key] === version);
    const promote = mover("Promote", (force) => send("PUT", alias, { version, force }));
    return [
      h("a.strong", { href: `#/models/${model.name}@${version}` }, `v${version}`),
      h(
        ".row.unwrapped",
        version !== model.version && promote,
        aliases.map((key) => (key === "current" ? badge("live", "good") : badge(key))),
      ),
      when(created_at),
      String(report.params.preset ?? "–"),
      report.held_out ?? "none",
      number(report.rows),
      number(report.rounds),
      bytes(size),
      ...measures.map(({ of, best }) =>
        h(of(report) === best ? "strong.best" : "span", number(of(report))),
      ),
    ];
  }

  const headings = [
    "Version",
    "",
    "Made",
    "Preset",
    "Held out",
    "#Rows",
    "#Rounds",
    "#Size",
    ...measures.map((own) => own.title),
  ];
  const back =
    versions.length > 1 &&
    mover("Roll back", (force) => send("POST", `${alias}/rollback?force=${force}`));
  const about = hint(
    "Overall metrics, then each output's score. Each version was scored on its own held-out rows.",
  );
  return card(
    "Runs side by side",
    back,
    h(".stack.unbroken", errors, table(headings, versions.map(row)), about),
  );
}
