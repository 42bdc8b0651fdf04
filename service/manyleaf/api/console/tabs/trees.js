import { get } from "../api.js";
import { chart, colour, namedAxis, plain, short } from "../charts.js";
import { card, empty, field, h, hint, select, show } from "../dom.js";
import { percent, signed } from "../format.js";

export function treesTab({ path, version }) {
  if (!version.report.rounds) return h(".card", empty("This model has no trees"));
  const body = h(".stack");
  const number = h("input", {
    type: "number",
    min: 1,
    value: 1,
    required: true,
    onchange: () => number.reportValidity() && load(),
  });
  let depth = 4;
  function load() {
    show(body, async () => {
      const tree = await get(`${path}/trees/${number.valueAsNumber}`, { max_depth: depth });
      number.max = tree.trees;
      const about = `Tree ${tree.number} of ${tree.trees.toLocaleString("en")}, from round ${tree.round}. Yes goes up. Each row on the right is a leaf's vector, coloured within each output.`;
      return [hint(about), drawing(tree)];
    });
  }
  load();
  const depths = select([2, 3, 4, 5, 6], depth, (own) => ((depth = own), load()));
  return card("A tree", h(".row.inline", field("Number", number), field("Levels", depths)), body);
}

function drawing({ nodes, outputs }) {
  const ends = nodes.filter((node) => node.values);
  const splits = nodes.filter((node) => node.question);
  const levels = Math.max(...nodes.map((node) => node.depth), 1);
  const branches = nodes.map((node) => {
    const parent = nodes[node.parent] ?? node;
    return {
      x: [parent.depth, parent.depth, node.values ? levels : node.depth],
      y: [parent.place, node.place, node.place],
      mode: "lines",
      line: { color: colour("faint"), width: 1 + 7 * node.share },
      hoverinfo: "skip",
    };
  });
  const annotations = splits.map((node) => ({
    x: node.depth,
    y: node.place,
    text: short(node.question, Math.floor(125 / levels)),
    hovertext: plain(`${node.question} · ${percent(node.share, 1)} of the rows`),
    showarrow: false,
    font: { color: colour("ink") },
    bgcolor: colour("card"),
    bordercolor: colour("faint"),
    borderpad: 3,
  }));
  const reach = outputs.map(
    (_, at) => Math.max(...ends.map((node) => Math.abs(node.values[at]))) || 1,
  );
  const about = (node) =>
    `${percent(node.share, 1)} of the rows${node.leaves > 1 ? `, mean of ${node.leaves} leaves` : ""}`;
  const vectors = {
    type: "heatmap",
    xaxis: "x2",
    z: ends.map((node) => node.values.map((value, at) => value / reach[at])),
    text: ends.map((node) => node.values.map(signed)),
    texttemplate: outputs.length <= 6 ? "%{text}" : "",
    hovertext: ends.map((node) =>
      node.values.map((value, at) => plain(`${outputs[at]}: ${signed(value)} · ${about(node)}`)),
    ),
    hoverinfo: "text",
    zmin: -1,
    zmax: 1,
    colorscale: [
      [0, colour("down")],
      [0.5, colour("well")],
      [1, colour("up")],
    ],
    showscale: false,
    xgap: outputs.length > 60 ? 0 : 1,
    ygap: 3,
  };
  const width = Math.min(0.05 + 0.06 * outputs.length, 0.36);
  return chart("A tree and its leaves", 90 + 28 * ends.length, [...branches, vectors], {
    annotations,
    xaxis: { domain: [0, 1 - width], range: [-0.6, levels], visible: false },
    xaxis2: {
      domain: [1 - width, 1],
      ...namedAxis(outputs, 24),
      side: "top",
      automargin: true,
      fixedrange: true,
      zeroline: false,
    },
    yaxis: { range: [ends.length - 0.5, -0.5], visible: false },
  });
}
