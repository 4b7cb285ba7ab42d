import { call } from "./api.js";
import { html } from "./dom.js";
import { requestView } from "./snippets.js";

const NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

function card({ name, task, device, precision, scores }) {
  const details = html("details", {}, html("summary", {}, "Origin and example"));
  const fill = async () => {
    const { provenance, example } = await call(`v1/models/${encodeURIComponent(name)}`);
    const view = requestView();
    view.show(`.${example.path}`, example.body);
    details.append(html("p", { class: "note" }, provenance.credit ?? provenance.command), view.element);
  };
  details.addEventListener("toggle", fill, { once: true });
  const rows = Object.entries(scores).flatMap(([score, value]) => [
    html("dt", {}, score.replaceAll("_", " ")),
    html("dd", {}, NUMBER.format(value)),
  ]);
  return html(
    "article",
    { class: "card" },
    html("span", { class: "badge" }, `${device.toUpperCase()} · ${precision}`),
    html("h3", {}, name),
    html("p", { class: "note" }, task.replaceAll("-", " ")),
    html("dl", {}, ...rows),
    details,
  );
}

export default function models(section, loaded, errors) {
  const faults = Object.entries(errors).map(([name, why]) =>
    html("article", { class: "card" }, html("h3", {}, name), html("p", { class: "error" }, why)),
  );
  section.querySelector(".cards").replaceChildren(...faults, ...loaded.map(card));
}
