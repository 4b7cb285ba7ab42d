// Elements are built from nodes and text, and never from markup, so users' text stays text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** `options` are [value, text] pairs. The present choice stays, if it is among them. */
export function offer(select, options, wanted = select.value) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => value === wanted)) select.value = wanted;
}

export const named = (models) => models.map(({ name }) => [name, name]);

export const percent = (share) => `${Math.round(100 * share)}%`;

export const meter = (share, label) =>
  html(
    "span",
    { role: "meter", "aria-label": label, "aria-valuenow": Math.round(100 * share) },
    html("span", { style: { width: percent(share) } }),
  );
