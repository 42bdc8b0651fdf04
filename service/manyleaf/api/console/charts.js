// The look that all charts share. The library is large, so it loads with the first chart.

import { failure, fill, h, name } from "./dom.js";

const LONGEST_LABEL = 28;
let library = null;

function loaded() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("The chart library did not load."));
    };
    document.head.append(
      h("script", { src: "/console/vendor/plotly.js", onload: resolve, onerror }),
    );
  });
  return library;
}

export const colour = (key) => getComputedStyle(document.body).getPropertyValue(`--${key}`).trim();

// Plotly reads some tags in any text.
export const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function short(text, most = LONGEST_LABEL) {
  return plain(text.length > most ? `${text.slice(0, most - 1)}…` : text);
}

// By position, since Plotly would take a name like 2024 for a number or a date.
export function namedAxis(names, most = 40) {
  const tickvals = [...names.keys()].filter((at) => at % Math.ceil(names.length / most) === 0);
  return { tickvals, ticktext: tickvals.map((at) => short(names[at])), showgrid: false };
}

const charts = new Set();
const resizing = new ResizeObserver((entries) => entries.forEach(({ target }) => paint(target)));

async function paint(element) {
  if (!element.isConnected || !element.clientWidth) return;
  const { traces, layout } = element.figure;
  const axis = (own) => ({
    gridcolor: colour("line"),
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ...own,
    title: { text: own?.title, standoff: 6 },
  });
  const whole = {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: { l: 8, r: 8, t: 6, b: 8 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("soft") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hoverlabel: {
      bgcolor: colour("ink"),
      bordercolor: colour("ink"),
      font: { color: colour("card") },
    },
    showlegend: false,
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
  try {
    await loaded();
    await Plotly.react(element, traces, whole, { displayModeBar: false });
  } catch (error) {
    fill(element, failure(error));
  }
}

export function chart(label, height, traces, layout = {}) {
  for (const old of charts) {
    if (old.data && !old.isConnected) {
      resizing.unobserve(old);
      Plotly.purge(old);
      charts.delete(old);
    }
  }
  const element = h(".chart", { role: "img", "aria-label": label, figure: { traces, layout } });
  element.style.height = `${height}px`;
  element.update = (changed) => {
    element.figure.traces = changed;
    paint(element);
  };
  charts.add(element);
  resizing.observe(element);
  return element;
}

export const panel = (title, content, ...extras) =>
  h("figure", h("figcaption", name(title), extras), content);
export const panels = (figures) => h(".panels", figures);
export const panelHeight = (count) => (count <= 2 ? 280 : 190);

export function legend(...entries) {
  return h(
    ".legend",
    entries.map(([kind, text]) => h("span", h(`i.${kind}`), text)),
  );
}

export function curves(rounds, training, validation) {
  const line = (y, key, title) => ({
    x: rounds,
    y,
    mode: rounds.length > 1 ? "lines" : "markers",
    line: { color: colour(key), width: 2 },
    hovertemplate: `${title}, round %{x}: %{y:.4g}<extra></extra>`,
  });
  return [
    line(training, "faint", "training"),
    ...(validation ? [line(validation, "good", "held out")] : []),
  ];
}

export const curveLegend = () => legend(["faint", "training"], ["good", "held out"]);
