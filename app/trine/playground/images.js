import { call, runner } from "./api.js";
import { html, named, offer } from "./dom.js";
import { painter } from "./mask.js";

const [SAMPLES, COMPLETIONS] = [20, 6];

const address = (png) => `data:image/png;base64,${png}`;
const picture = ({ png, label }) => html("img", { src: address(png), alt: label, title: label });

function completion(form, cards) {
  const { model, half, clear } = form.elements;
  const mask = painter(form.querySelector("canvas"));
  const grid = form.querySelector(".grid");
  const run = runner(form);
  let chosen;
  half.onclick = mask.lowerHalf;
  clear.onclick = mask.clear;
  form.onsubmit = (event) => {
    event.preventDefault();
    run(async (post) => {
      const { labels } = cards.find(({ name }) => name === model.value).spec;
      const label = labels.includes(chosen.label) ? chosen.label : undefined;
      const body = { model: model.value, count: COMPLETIONS, label, image: chosen.png };
      const reply = await post("v1/images/complete", { ...body, mask: mask.asBase64() });
      grid.replaceChildren(...reply.images.map(picture));
    });
  };
  return async (image, { width, height }) => {
    const fits = ({ spec }) => spec.network !== "gan" && spec.width === width && spec.height === height;
    offer(model, named(cards.filter(fits)));
    chosen = image;
    await mask.show(address(image.png));
    form.hidden = !model.value;
    if (model.value) form.requestSubmit();
  };
}

export default async function images(section, models) {
  const samplers = models.filter(({ task }) => task === "image-generation");
  const cards = await Promise.all(samplers.map(({ name }) => call(`v1/models/${encodeURIComponent(name)}`)));
  const form = section.querySelector("#sample");
  const { model, label, seed, shuffle } = form.elements;
  const grid = form.querySelector(".grid");
  const repaint = completion(section.querySelector("#complete"), cards);
  const run = runner(form);

  const sample = () =>
    run(async (post) => {
      const { spec } = cards.find(({ name }) => name === model.value);
      offer(label, [["", "All"], ...spec.labels.map((each) => [each, each])]);
      const body = { model: model.value, count: SAMPLES, seed: seed.valueAsNumber };
      const reply = await post("v1/images/sample", { ...body, label: label.value || undefined });
      const buttons = reply.images.map((image) => {
        const onclick = ({ currentTarget }) => {
          for (const each of buttons) each.ariaPressed = String(each === currentTarget);
          repaint(image, spec);
        };
        return html("button", { type: "button", onclick }, picture(image));
      });
      grid.replaceChildren(...buttons);
    });

  offer(model, named(cards), "fashion-gan");
  form.onchange = sample;
  form.onsubmit = (event) => event.preventDefault();
  shuffle.onclick = () => {
    seed.value = Math.floor(Math.random() * 1e6);
    sample();
  };
  await sample();
  grid.firstChild?.click();
}
