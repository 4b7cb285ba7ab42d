import { call } from "./api.js";
import graphs from "./graphs.js";
import images from "./images.js";
import models from "./models.js";
import translate from "./translate.js";

const PANELS = { translate, graphs, images, models };
const started = new Set();
const unlock = document.querySelector("#unlock");
const fault = document.querySelector("#fault");
let listed;

function showPanel() {
  const wanted = location.hash.slice(1);
  const chosen = Object.hasOwn(PANELS, wanted) ? wanted : "translate";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${chosen}` ? "page" : null;
    document.querySelector(link.hash).hidden = !link.ariaCurrent || !listed;
  }
  if (listed && !started.has(chosen)) {
    started.add(chosen);
    PANELS[chosen](document.getElementById(chosen), listed.models, listed.errors);
  }
  scrollTo(0, 0);
}

async function start() {
  try {
    listed = await call("v1/models");
    fault.textContent = "";
    unlock.hidden = true;
  } catch (error) {
    unlock.hidden = error.status !== 401;
    fault.textContent = unlock.hidden || sessionStorage.getItem("key") ? error.message : "";
    sessionStorage.removeItem("key");
  }
  showPanel();
}

unlock.onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", unlock.elements.key.value);
  start();
};
addEventListener("hashchange", showPanel);
start();
