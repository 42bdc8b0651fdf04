import { get } from "../api.js";
import { badge, card, empty, h, heading, hint, paged, table } from "../dom.js";
import { count } from "../format.js";

export async function modelsPage() {
  const models = await get("/models");
  const train = h("a.button.primary", { href: "#/train" }, "Train a model");
  if (!models.length) {
    const about = hint("Upload a table, pick the columns to predict, and watch it learn.");
    return [heading("Models"), h(".card", empty("No models yet", about, train))];
  }
  const row = ({ name, versions, aliases }) => [
    h("a.strong", { href: `#/models/${name}` }, name),
    h(
      ".row",
      Object.entries(aliases).map(([alias, version]) =>
        badge(`${alias}: v${version}`, alias === "current" ? "good" : "plain"),
      ),
    ),
    versions.length,
  ];
  const draw = (page) =>
    table(
      ["Name", "Aliases", "#Versions"],
      page.map((at) => row(models[at])),
    );
  const list = paged(
    models.map((model) => model.name),
    "models",
    draw,
    25,
  );
  return [heading("Models", train), card(count(models.length, "model"), null, list)];
}
