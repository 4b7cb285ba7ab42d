// Calls the server. A form has one piece of work at a time: a newer one cancels the older.

import { requestView } from "./snippets.js";

export async function call(path, body, signal) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const posted = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { headers, signal, ...posted });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(problem.detail), { status: response.status });
}

/** Returns a function that runs `work(post)`, with its errors and its request shown in `form`. */
export function runner(form) {
  const view = requestView();
  const fault = form.querySelector(".error");
  form.append(view.element);
  let current;
  return async (work) => {
    current?.abort();
    const { signal } = (current = new AbortController());
    form.ariaBusy = "true";
    try {
      await work((path, body, { shown = true } = {}) => {
        if (shown) view.show(path, body);
        return call(path, body, signal);
      });
      fault.textContent = "";
    } catch (error) {
      if (!signal.aborted) fault.textContent = error.message;
    } finally {
      if (!signal.aborted) form.ariaBusy = "false";
    }
  };
}
