import { download, get } from "../api.js";
import { action, badge, empty, h, heading, hint, later, note, select } from "../dom.js";
import { bytes, count, when } from "../format.js";
import { driftTab } from "../tabs/drift.js";
import { importanceTab } from "../tabs/importance.js";
import { predictTab } from "../tabs/predict.js";
import { scoresTab } from "../tabs/scores.js";
import { treesTab } from "../tabs/trees.js";
import { versionsTab } from "../tabs/versions.js";

const TABS = new Map([
  ["scores", ["Scores", scoresTab]],
  ["importance", ["Importance", importanceTab]],
  ["trees", ["Trees", treesTab]],
  ["predict", ["Try a row", predictTab]],
  ["drift", ["Drift", driftTab]],
  ["versions", ["Versions", versionsTab]],
]);

export async function modelPage(signal, name, number, tab = "scores") {
  const model = await get(`/models/${name}`);
  const version = model.versions.find((own) => own.version === Number(number ?? model.version));
  if (!version || !TABS.has(tab))
    return empty("There is no such page", h("a", { href: `#/models/${name}` }, `See ${name}`));
  const reference = `${name}@${version.version}`;
  const { schema, report } = version;
  const outputs = outputsOf(schema);
  const errors = h("div", version.error && note("bad", version.error));

  const choices = model.versions.map((own) => [own.version, `Version ${own.version}`]).reverse();
  const picker = select(
    choices,
    version.version,
    (own) => (location.hash = `#/models/${name}@${own}/${tab}`),
    "Version",
  );
  const file = `/models/${name}/versions/${version.version}/file`;
  const save = action("button", "Download", errors, () =>
    download(file, `${name}-${version.version}.manyleaf`),
  );
  const state = version.version === model.version ? badge("live", "good") : badge("not live");
  const facts = [
    schema.task,
    count(outputs, "output"),
    count(schema.features.length, "feature"),
    count(report.rounds, "round"),
    bytes(version.bytes),
    when(version.created_at),
  ];
  const links = [...TABS].map(([key, [title]]) =>
    h(
      "a",
      { href: `#/models/${reference}/${key}`, ariaCurrent: key === tab ? "page" : null },
      title,
    ),
  );
  const context = { model, version, reference, outputs, path: `/models/${reference}`, signal };
  const top = h("div", heading([name, state], picker, save), hint(facts.join(" · ")));
  return [
    top,
    errors,
    h("nav.tabs", { "aria-label": "Views" }, links),
    later(() => TABS.get(tab)[1](context)),
  ];
}

function outputsOf({ task, targets, output_names }) {
  if (task !== "multiclass") return (output_names ?? targets).length;
  return targets.reduce((total, target) => total + target.classes.length, 0);
}
