import { get } from "../api.js";
import { chart, colour, legend, panel, panels, plain, short } from "../charts.js";
import { badge, card, h, hint, note, paged, show } from "../dom.js";
import { count, duration, number, percent } from "../format.js";

export function driftTab({ path }) {
  const body = h(".stack");
  async function build() {
    const drift = await get(`${path}/drift`, { top: 1000 });
    const refresh = h("button", { onclick: () => show(body, build) }, "Refresh");
    const key = () => legend(["faint", "training"], ["good", "live"]);
    const group = (title, shifts) => {
      const draw = (page) => panels(page.map((at) => figure(shifts[at])));
      return (
        shifts.length > 0 &&
        card(
          title,
          key(),
          paged(
            shifts.map((own) => own.name),
            title.toLowerCase(),
            draw,
          ),
        )
      );
    };
    return [
      verdict(drift, refresh),
      group("Features", drift.features),
      group("Predictions", drift.outputs),
    ];
  }
  show(body, build);
  return body;
}

function verdict({ status, rows, rows_needed, window_seconds, features }, refresh) {
  const seen = `${count(rows, "row")} in the last ${duration(window_seconds)}`;
  const drifted = count(features.filter((own) => own.drifted).length, "feature");
  const [kind, text] = {
    "too few rows": ["plain", `Too few rows to judge: ${seen}, and it takes ${rows_needed}.`],
    stable: ["good", `No drift over ${seen}.`],
    drifted: ["bad", `${drifted} drifted, over ${seen}.`],
  }[status];
  return note(kind, h("span", text), refresh);
}

function figure({ name, psi, drifted, bins, moves_on, missing, unseen }) {
  const bars = (side, key) => ({
    type: "bar",
    y: bins.map((bin) => bin[side]),
    marker: { color: colour(key) },
    hovertext: bins.map((bin) => plain(`${bin.label}, ${side}: ${percent(bin[side], 1)}`)),
    hoverinfo: "text",
  });
  const fits = bins.length * Math.max(...bins.map((bin) => bin.label.length)) < 40;
  const tickvals = fits ? [...bins.keys()] : [...new Set([0, bins.length - 1])];
  const xaxis = {
    tickvals,
    ticktext: tickvals.map((at) => short(bins[at].label, 16)),
    tickangle: 0,
    ticklabeloverflow: "allow",
  };
  const layout = {
    xaxis,
    yaxis: { tickformat: ".0%" },
    bargap: 0.25,
    margin: { l: 8, r: 24, t: 6, b: 8 },
  };
  const remarks = [
    moves_on && "time moves on, so only gaps count",
    missing > 0 && `${percent(missing, 1)} missing`,
    unseen > 0 && `${percent(unseen, 1)} unseen`,
  ].filter(Boolean);
  const score =
    psi !== null && badge(`PSI ${number(Math.round(psi * 100) / 100)}`, drifted ? "bad" : "plain");
  const element = chart(
    `Distribution of ${name}`,
    150,
    [bars("training", "faint"), bars("live", drifted ? "bad" : "good")],
    layout,
  );
  return panel(name, [element, remarks.length > 0 && hint(remarks.join(" · "))], score);
}
