// Building blocks. Text only ever becomes a text node, so no name can turn into markup.

const PAGE_SIZE = 12;

// h("button.primary", { onclick }, "Train"). The properties are optional.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  fill(element, rest);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "list") element.setAttribute(name, value);
    else element[name] = value;
  }
  return element;
}

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false);
  element.replaceChildren(...shown);
  return element;
}

export const loading = (text = "Loading") => h(".state", { role: "status" }, h(".spinner"), text);
export const empty = (title, ...rest) => h(".state.empty", h("strong", title), rest);
export const note = (kind, ...children) => h(`.note.${kind}`, children);
export const badge = (text, kind = "plain") => h(`span.badge.${kind}`, text);
export const name = (text) => h("span.name", { title: text }, text);
export const hint = (...text) => h("p.hint", text);

export function failure(error, retry) {
  const again = retry && h("button", { onclick: retry }, "Try again");
  return h(".note.bad", { role: "alert" }, h("span", error.message), again);
}

// Shows what `build` gives, or why it failed. Of two calls that overlap, the later wins.
export async function show(element, build, { waiting = loading() } = {}) {
  const turn = (element.turn = Symbol());
  if (waiting) fill(element, waiting);
  let content;
  try {
    content = await build();
  } catch (error) {
    content = error.name !== "AbortError" && failure(error, () => show(element, build));
  }
  if (element.turn === turn) fill(element, content);
}

export function later(build) {
  const element = h(".stack");
  show(element, build);
  return element;
}

// A button that is disabled while it works, and shows a failure in `errors`.
export function action(selector, text, errors, work) {
  const button = h(selector, { type: "button" }, text);
  button.onclick = async () => {
    button.disabled = true;
    fill(errors);
    await work().catch((error) => fill(errors, failure(error)));
    button.disabled = false;
  };
  return button;
}

export const heading = (title, ...actions) => h(".heading", h("h1", title), h(".row", actions));

export function card(title, tools, ...children) {
  return h("section.card", h(".heading", h("h2", title), h(".row", tools)), children);
}

export const field = (label, control) => h("label.field", name(label), control);

// Each choice is [value, text], or a value that is its own text.
export function select(choices, value, onchange, label) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  const options = pairs.map(([own, text]) => h("option", { selected: own === value }, text));
  const element = h("select", label ? { "aria-label": label } : {}, options);
  element.onchange = () => onchange(pairs[element.selectedIndex][0]);
  return element;
}

export function toggle(choices, value, onchange) {
  const buttons = choices.map(([own, text]) =>
    h("button", { type: "button", ariaPressed: own === value, onclick: () => choose(own) }, text),
  );
  function choose(chosen) {
    buttons.forEach((button, at) => (button.ariaPressed = choices[at][0] === chosen));
    onchange(chosen);
  }
  return h(".toggle", buttons);
}

// A heading that starts with # is that of a column of numbers.
export function table(headings, rows) {
  const isNumber = headings.map((text) => typeof text !== "string" || text.startsWith("#"));
  const cell = (tag) => (content, at) => h(isNumber[at] ? `${tag}.number` : tag, [content]);
  const titles = headings.map((text) => (typeof text === "string" ? text.replace(/^#/, "") : text));
  const body = rows.map((row) => h("tr", row.map(cell("td"))));
  return h(".scroll", h("table", h("thead", h("tr", titles.map(cell("th")))), h("tbody", body)));
}

export function meter(share, kind = "good") {
  const filled = h(`span.${kind}`);
  filled.style.width = `${Math.min(Math.max(share, 0), 1) * 100}%`;
  return h("span.meter", filled);
}

// A page of some named things, with a search box once they are many. `draw` takes their positions.
export function paged(names, noun, draw, size = PAGE_SIZE) {
  const body = h("div");
  const place = h("span.hint");
  const search = h("input", {
    type: "search",
    placeholder: `Find ${noun}`,
    "aria-label": `Find ${noun}`,
  });
  let first = 0;
  const turn = (text, step) =>
    h("button", { type: "button", onclick: () => redraw(first + step) }, text);
  const [back, on] = [turn("Previous", -size), turn("Next", size)];
  const matches = () =>
    [...names.keys()].filter((at) => names[at].toLowerCase().includes(search.value.toLowerCase()));

  function redraw(from = first) {
    const found = matches();
    const page = found.slice((first = from), from + size);
    fill(place, page.length > 0 && `${first + 1} to ${first + page.length} of ${found.length}`);
    back.disabled = first === 0;
    on.disabled = first + size >= found.length;
    show(body, () => (page.length ? draw(page) : empty(`No ${noun} match`)), { waiting: null });
  }

  search.oninput = () => redraw(0);
  redraw();
  const tools = names.length > size && h(".row.pager", search, place, back, on);
  return Object.assign(h(".stack", tools, body), { redraw, matches });
}
