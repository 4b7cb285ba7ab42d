import { runner } from "./api.js";
import { html, meter, named, offer, percent } from "./dom.js";
import { drawing } from "./drawing.js";

const MOST_DRAWN = 300;
const ATOMS = ["C1", "C2", "C3", "C4", "C5", "C6", "N", "O1", "O2"];
const BONDS = "C1-C2 C2-C3 C3-C4 C4-C5 C5-C6 C6-C1 C1-N N-O1 N-O2".split(" ");
const NITROBENZENE = {
  nodes: ATOMS.map((id) => ({ id, label: "CNO".indexOf(id[0]) })),
  links: BONDS.map((bond) => ({ source: bond.split("-")[0], target: bond.split("-")[1] })),
};
const EXAMPLES = [
  ["Dopamine", "bbbp", "NCCc1ccc(O)c(O)c1"],
  ["Caffeine", "bbbp", "Cn1cnc2c1c(=O)n(C)c(=O)n2C"],
  ["Amoxicillin", "bbbp", "CC1(C)SC2C(NC(=O)C(N)c3ccc(O)cc3)C(=O)N2C1C(=O)O"],
  ["JSON graph", "mutag", JSON.stringify(NITROBENZENE)],
  ["Cora paper", "cora", "1810"],
];
const MEANINGS = new Map([
  ["bbbp", "Class 1 crosses the blood-brain barrier."],
  ["mutag", "Class 1 is mutagenic."],
  ["cora", "Papers are classed by topic. Choose a node to explain it."],
]);

/** Either JSON form, once the server has accepted it. */
function structureOf(graph) {
  const ids = graph.x?.map((_, at) => at) ?? graph.nodes.map((node, at) => node.id ?? at);
  const places = new Map(ids.map((id, at) => [String(id), at]));
  const place = (id) => places.get(String(id?.id ?? id)) ?? id;
  const pairs = graph.x
    ? (graph.edge_index[0] ?? []).map((source, at) => [source, graph.edge_index[1][at]])
    : (graph.links ?? graph.edges).map(({ source, target }) => [place(source), place(target)]);
  return {
    nodes: ids.map((id) => ({ id, text: String(id) })),
    links: pairs.map(([source, target]) => ({ source, target })),
  };
}

const verdict = ({ label, value }) => label ?? value.toPrecision(4);
const signed = (effect) => (effect > 0 ? "+" : "") + effect.toPrecision(2);
const key = (colour, text) => html("span", {}, html("i", { style: { background: colour } }), text);
const tinted = (colour, share) => `color-mix(in oklab, ${colour} ${percent(share)}, var(--card))`;

function answer(subject, { prediction, influences }) {
  const likeliest = Object.entries(prediction.probabilities ?? {}).sort((a, b) => b[1] - a[1]);
  const bars = likeliest.slice(0, 4).flatMap(([label, value]) => [
    html("span", {}, label),
    meter(value, label),
    html("span", {}, percent(value)),
  ]);
  const reasons = influences
    .slice(0, 5)
    .map(({ id, element = "", effect }) => `${element}${id} (${signed(effect)})`);
  return [
    html("h3", {}, `${subject}: ${verdict(prediction)}`),
    html("div", { class: "bars" }, ...bars),
    html("p", { class: "note" }, reasons.length ? `It rests most on ${reasons.join(", ")}.` : ""),
  ];
}

async function wholeGraph(post, model, text) {
  const graph = text.startsWith("{") ? JSON.parse(text) : { smiles: text };
  const reply = await post("v1/graphs/explain", { model, graph, top: 256 });
  let structure;
  if (graph.smiles) {
    const { nodes, links } = await post("v1/graphs/depict", { smiles: graph.smiles }, { shown: false });
    structure = { nodes: nodes.map((atom) => ({ ...atom, text: atom.element })), links };
  }
  const effects = new Map(reply.influences.map(({ id, effect }) => [String(id), effect]));
  const strongest = Math.max(1e-9, ...reply.influences.map(({ effect }) => Math.abs(effect)));
  const look = ({ id }) => {
    const effect = effects.get(String(id)) ?? 0;
    const fill = tinted(effect > 0 ? "var(--for)" : "var(--against)", Math.abs(effect) / strongest);
    return { fill, title: `${id}: ${signed(effect)}` };
  };
  return {
    structure: structure ?? structureOf(graph),
    look,
    legend: [key("var(--for)", "speaks for the answer"), key("var(--against)", "speaks against it")],
    answer: answer("Prediction", reply),
  };
}

/** A pasted graph is drawn whole, and a stored node with its most telling neighbours. */
async function nodeGraph(post, model, text, picked) {
  const graph = text.startsWith("{") ? JSON.parse(text) : undefined;
  const predict = (nodes) => post("v1/graphs/nodes", { model, graph, nodes }, { shown: false });
  let all = graph && (await predict());
  const node = picked ?? all?.predictions[0].id ?? text;
  const reply = await post("v1/graphs/explain", { model, graph, node, top: 24 });
  const near = reply.influences.map(({ id }) => id);
  all ??= await predict([node, ...near]);
  const star = { nodes: all.predictions, links: near.map((target) => ({ source: node, target })) };
  const labels = Object.keys(reply.prediction.probabilities ?? {});
  const values = all.predictions.map(({ value }) => value).sort((a, b) => a - b);
  const colour = ({ label, value }) =>
    label === undefined
      ? tinted("var(--for)", (value - values[0]) / (values.at(-1) - values[0] || 1))
      : tinted(`oklch(0.68 0.16 ${(280 + 137.5 * labels.indexOf(label)) % 360})`, 0.7);
  const byId = new Map(all.predictions.map((each) => [String(each.id), each]));
  const look = ({ id }) => {
    const own = byId.get(String(id));
    return { fill: colour(own), title: `${id}: ${verdict(own)}`, chosen: String(id) === String(node) };
  };
  const seen = [...new Set(all.predictions.map(({ label }) => label))];
  return {
    structure: structureOf(graph ?? star),
    look,
    pickable: true,
    legend: seen.map((label) => (label === undefined ? key("var(--for)", "highest value") : key(colour({ label }), label))),
    answer: answer(`Node ${node}`, reply),
  };
}

export default function graphs(section, models) {
  const form = section.querySelector("form");
  const { graph, model } = form.elements;
  const part = (name) => form.querySelector(`.${name}`);
  const run = runner(form);
  const able = models.filter(({ task }) => /^(node|graph)-(classification|regression)$/.test(task));

  const predict = (picked) =>
    run(async (post) => {
      const ofNodes = able.find(({ name }) => name === model.value).task.startsWith("node");
      const work = (ofNodes ? nodeGraph : wholeGraph)(post, model.value, graph.value.trim(), picked);
      const found = await work.catch((error) => {
        if (error.name !== "AbortError") for (const name of ["answer", "legend", "drawing"]) part(name).replaceChildren();
        throw error;
      });
      const onpick = found.pickable && (({ id }) => predict(id));
      part("answer").replaceChildren(...found.answer, html("p", { class: "note" }, MEANINGS.get(model.value) ?? ""));
      part("legend").replaceChildren(...found.legend);
      part("drawing").replaceChildren(
        found.structure.nodes.length > MOST_DRAWN
          ? html("p", { class: "note" }, `Graphs of up to ${MOST_DRAWN} nodes are drawn.`)
          : drawing(found.structure, found.look, onpick),
      );
      if (picked !== undefined) part("chosen")?.focus();
    });

  offer(model, named(able));
  for (const [title, name, text] of EXAMPLES) {
    const onclick = () => {
      [model.value, graph.value] = [name, text];
      predict();
    };
    const button = html("button", { type: "button", onclick }, title);
    if (able.some((each) => each.name === name)) part("examples").append(button);
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    predict();
  };
  part("examples").firstChild?.click();
}
