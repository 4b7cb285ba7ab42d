// Draws a graph. Nodes are {id, text, x?, y?}, and links {source, target, order?} of their places.

import { svg } from "./dom.js";

const [WIDTH, HEIGHT, MARGIN] = [480, 330, 24];

/** Fruchterman and Reingold 1991, from a circle, so that a graph always looks the same. */
function laidOut(count, links) {
  const points = Array.from({ length: count }, (_, at) => {
    const angle = (2 * Math.PI * at) / count;
    return { x: Math.sqrt(count) * Math.cos(angle), y: Math.sqrt(count) * Math.sin(angle) };
  });
  for (let heat = 1; heat > 0.01; heat *= 0.98) {
    const moves = points.map(({ x, y }) => ({ x: -0.05 * x, y: -0.08 * y }));
    const push = (a, b, strength) => {
      const [x, y] = [points[a].x - points[b].x, points[a].y - points[b].y];
      const factor = strength(Math.max(Math.hypot(x, y), 0.01));
      moves[a].x += x * factor;
      moves[a].y += y * factor;
      moves[b].x -= x * factor;
      moves[b].y -= y * factor;
    };
    for (let a = 0; a < count; a++) for (let b = 0; b < a; b++) push(a, b, (d) => 1 / d ** 2);
    for (const { source, target } of links) push(source, target, (d) => -d);
    moves.forEach(({ x, y }, at) => {
      const factor = Math.min(1, heat / Math.hypot(x, y));
      points[at].x += x * factor;
      points[at].y += y * factor;
    });
  }
  return points;
}

function fitted(points) {
  const [[left, right], [top, bottom]] = ["x", "y"].map((axis) => {
    const values = points.map((point) => point[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const room = [(WIDTH - 2 * MARGIN) / (right - left), (HEIGHT - 2 * MARGIN) / (bottom - top)];
  const scale = Math.min(90, ...room);
  return points.map(({ x, y }) => ({
    x: WIDTH / 2 + scale * (x - (left + right) / 2),
    y: HEIGHT / 2 + scale * (y - (top + bottom) / 2),
  }));
}

function lines(from, to, order = 1) {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const [x, y] = [(4 * (to.y - from.y)) / length, (4 * (from.x - to.x)) / length];
  return Array.from({ length: order }, (_, at) => {
    const [dx, dy] = [x * (at - (order - 1) / 2), y * (at - (order - 1) / 2)];
    return svg("line", { x1: from.x + dx, y1: from.y + dy, x2: to.x + dx, y2: to.y + dy });
  });
}

/** `look(node)` gives its {fill, title, chosen}. With `onpick`, nodes are buttons. */
export function drawing({ nodes, links }, look, onpick) {
  const points = fitted(nodes[0].x === undefined ? laidOut(nodes.length, links) : nodes);
  const radius = Math.max(4, Math.min(16, 90 / Math.sqrt(nodes.length)));
  const marks = nodes.map((node, at) => {
    const { fill, title, chosen } = look(node);
    const keys = (event) => [" ", "Enter"].includes(event.key) && (onpick(node), event.preventDefault());
    const picking = onpick && { role: "button", tabindex: 0, onclick: () => onpick(node), onkeydown: keys };
    return svg(
      "g",
      { transform: `translate(${points[at].x} ${points[at].y})`, class: chosen ? "chosen" : "", ...picking },
      svg("title", {}, title),
      svg("circle", { r: radius, style: { fill } }),
      svg("text", {}, radius > 9 ? node.text.slice(0, 4) : ""),
    );
  });
  const edges = links.flatMap((each) => lines(points[each.source], points[each.target], each.order));
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "The graph" };
  return svg("svg", frame, ...edges, ...marks);
}
