// A request as a curl command and as Python.

import { html } from "./dom.js";

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function literal(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  const given = Object.entries(value).filter(([, each]) => each !== undefined);
  return `{${given.map(([name, each]) => `${literal(name)}: ${literal(each)}`).join(", ")}}`;
}

const WRITERS = {
  curl(url, body, keyed) {
    const key = keyed ? ` -H "Authorization: Bearer $TRINE_API_KEY"` : "";
    return `curl ${quoted(url)}${key} \\\n  -d ${quoted(JSON.stringify(body))}`;
  },
  Python(url, body, keyed) {
    const key = keyed ? `, headers={"Authorization": f"Bearer {os.environ['TRINE_API_KEY']}"}` : "";
    return [
      `${keyed ? "import os\n" : ""}import httpx\n`,
      `body = ${literal(body)}`,
      `print(httpx.post(${literal(url)}, json=body${key}).json())`,
    ].join("\n");
  },
};

export function requestView() {
  const code = html("pre", { tabindex: 0, "aria-label": "Request" });
  let language = "curl";
  let request;
  const render = () => {
    for (const tab of tabs) tab.ariaPressed = String(tab.textContent === language);
    code.textContent = WRITERS[language](...request, Boolean(sessionStorage.getItem("key")));
  };
  const button = (text, onclick) => html("button", { type: "button", onclick }, text);
  const tabs = Object.keys(WRITERS).map((name) =>
    button(name, () => {
      language = name;
      render();
    }),
  );
  const copy = button("Copy", () => {
    getSelection().selectAllChildren(code); // a page on plain HTTP has no clipboard
    navigator.clipboard?.writeText(code.textContent);
  });
  const bar = html("div", {}, ...tabs, copy);
  const element = html("div", { class: "request", hidden: "" }, bar, code);
  return {
    element,
    show(path, body) {
      request = [new URL(path, location).href, body];
      element.hidden = false;
      render();
    },
  };
}
