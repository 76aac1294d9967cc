// An iCaps model's concepts as sliders, which redraw the user's image or find a real one.

import { action } from "./alerts.js";
import { $, element, showPicture, turns } from "./dom.js";
import { upload } from "./requests.js";
import { onModel, store } from "./store.js";

const nextTurn = turns();
let file;
let sliders = [];

function nearestClass() {
  const { parts, taught } = store.model;
  const distances = taught.map((_, label) => Math.hypot(...sliders.map(({ input }, at) => input.value - parts[at].typical[label])));
  return taught[distances.indexOf(Math.min(...distances))];
}

async function draw(moved) {
  const isLatest = nextTurn();
  $("nearest").textContent = nearestClass();
  for (const { input, output } of sliders) output.textContent = input.valueAsNumber.toFixed(2).replace("-", "−");
  const fields = sliders.map(({ input }) => ["concepts", input.value]);
  if (moved !== undefined) fields.push(["moved", moved]);
  const response = await upload("draw", file, ...fields);
  const picture = await response.blob();
  if (isLatest()) showPicture($("redrawn"), picture);
}

function showNames({ parts }) {
  sliders.forEach(({ name }, at) => (name.textContent = `#${parts[at].id} ${parts[at].name}`));
}

export function slideFrom(image, evidence) {
  file = image;
  sliders = store.model.parts.map(({ id, span }) => {
    const { value } = evidence.find((item) => item.id === id);
    const [min, max] = [Math.min(span[0], value), Math.max(span[1], value)];
    const input = element("input", { type: "range", step: "any", min, max, value, oninput: action(() => draw(id)) });
    return { input, original: value, name: element("span"), output: element("span", { className: "number" }) };
  });
  showNames(store.model);
  $("sliders").replaceChildren(...sliders.map(({ name, output, input }) => element("label", {}, name, output, input)));
  return draw();
}

onModel(showNames);
$("reset").onclick = action(() => {
  for (const { input, original } of sliders) input.value = original;
  return draw();
});
