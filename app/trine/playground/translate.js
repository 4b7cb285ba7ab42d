import { call, runner } from "./api.js";
import { html, meter, named, offer, percent } from "./dom.js";

const PAUSE = 150; // milliseconds after the last key

export default async function translate(section, models) {
  const form = section.querySelector("form");
  const { source, target, model, format, text, translation } = form.elements;
  const [note, warnings] = [".note", ".warnings"].map((name) => form.querySelector(name));
  const run = runner(form);
  const languages = await call("languages");
  const names = Object.fromEntries(languages.map(({ code, name }) => [code, name]));

  function offerTargets() {
    const codes = languages.find(({ code }) => code === source.value)?.targets;
    offer(target, (codes ?? Object.keys(names)).map((code) => [code, names[code]]));
  }

  async function update(post) {
    translation.lang = target.value;
    const reply = await post("v1/translate", {
      text: text.value,
      source: source.value,
      target: target.value,
      model: model.value || undefined,
      format: format.value === "text" ? undefined : format.value,
    }).catch((error) => {
      if (error.name !== "AbortError") show();
      throw error;
    });
    if (text.value.trim()) show(reply.translations[0], reply.model);
    else show();
  }

  function show(result, by) {
    translation.value = result?.text ?? "";
    warnings.replaceChildren(...(result?.warnings ?? []).map((each) => html("li", {}, each)));
    note.replaceChildren();
    if (!result) return;
    const from = source.value === "auto" ? ` · from ${names[result.source] ?? result.source}` : "";
    const caption = ` ${percent(result.confidence)} confident · ${by}${from}`;
    note.append(meter(result.confidence, "Confidence"), caption);
  }

  const sources = languages.filter(({ targets }) => targets.length);
  offer(source, [...sources.map(({ code, name }) => [code, name]), ["auto", "Detect"]], "en");
  offer(model, [["", "Automatic"], ...named(models.filter((x) => x.task === "translation"))]);
  offerTargets();
  let timer;
  form.oninput = (event) => {
    if (event.target === source) offerTargets();
    clearTimeout(timer);
    timer = setTimeout(() => run(update), PAUSE);
  };
  run(update);
}
