import { forgetKey, get, hasKey, keepKey, lacksKey } from "./api.js";
import { action, card, empty, field, fill, h, hint, note, show } from "./dom.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { trainPage } from "./pages/train.js";

const PAGES = [
  [/^(?:models)?$/, modelsPage],
  [/^models\/([\w.-]+)(?:@(\d+))?(?:\/(\w+))?$/, modelPage],
  [/^train$/, trainPage],
  [/^jobs$/, jobsPage],
  [/^jobs\/(\w+)$/, jobPage],
];

const main = document.querySelector("main");
const forget = document.querySelector("#forget-key");
let leaving = new AbortController();

function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const path = location.hash.replace(/^#\/?/, "");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${path.split("/")[0] || "models"}` ? "page" : null;
  }
  forget.hidden = !hasKey();
  show(main, async () => {
    if (await lacksKey()) return keyForm();
    const [pattern, page] = PAGES.find(([own]) => own.test(path)) ?? [];
    if (!page) return empty("There is no such page", h("a", { href: "#/" }, "See the models"));
    return page(signal, ...path.match(pattern).slice(1));
  });
}

function keyForm(wasRefused = false) {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const errors = h("div", wasRefused && note("bad", "The server refused that key."));
  const open = action("button.primary", "Open the console", errors, async () => {
    keepKey(input.value.trim());
    await get("/datasets", { limit: 1 }).finally(forgetKey);
    keepKey(input.value.trim());
    route();
  });
  const onsubmit = (event) => {
    event.preventDefault();
    open.click();
  };
  const about = hint("It is the server's MANYLEAF_API_KEY. Only this tab keeps it.");
  const form = h("form.stack", { onsubmit }, about, field("Key", input), errors, open);
  setTimeout(() => input.focus());
  return h(".narrow", card("This server needs a key", null, form));
}

addEventListener("hashchange", route);
addEventListener("keyrefused", () => {
  forgetKey();
  forget.hidden = true;
  show(main, () => keyForm(true), { waiting: null });
});
forget.onclick = () => {
  forgetKey();
  fill(main);
  route();
};
route();
