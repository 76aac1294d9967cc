// The user's image and its explanation, before and after the draft.

import { action, onFiles, report } from "./alerts.js";
import { $, element, offer, rendered, turns } from "./dom.js";
import { drawOn } from "./drawing.js";
import { keep, kept } from "./kept.js";
import { upload } from "./requests.js";
import { slideFrom } from "./sliders.js";
import { onModel, store } from "./store.js";
import { openTab, showTab } from "./tabs.js";

const nextTurn = turns();
let wanted = null; // the last file that was given
let shown = null;

// Everything about an image appears at once, so that no part can be another image's.
async function explain() {
  const [file, isLatest] = [wanted, nextTurn()];
  if (!file) return;
  showLoading(file);
  try {
    const [views, canvas] = await Promise.all([
      upload("view", file, ["against", $("against").value]).then((response) => response.json()),
      file !== shown && upright(file),
    ]);
    if (isLatest()) await show(file, views, canvas);
  } catch (error) {
    if (!isLatest()) return;
    wanted = shown;
    throw new Error(`${file.name}: ${error.message}`);
  } finally {
    if (isLatest()) showLoading(null);
  }
}

async function upright(file) {
  const response = await upload("upright", file);
  return { size: response.headers.get("Image-Size").split(",").map(Number), picture: await response.blob() };
}

async function show(file, views, canvas) {
  const titles = views.length > 1 ? ["Before", "After"] : [];
  $("explanations").className = views.length > 1 ? "pair" : "";
  $("explanations").replaceChildren(...views.map(({ html }, at) =>
    element("div", {}, titles[at] && element("h3", {}, titles[at]), rendered(html))));
  $("opened").textContent = file.name;
  $("loaded").hidden = false;
  shown = file;
  if (canvas) keep(file).catch(() => {});
  if (canvas) drawOn({ file, ...canvas }, views.at(-1).labels[0]);
  if (canvas && store.model.sliding) await slideFrom(file, views.at(-1).evidence);
}

function showLoading(file) {
  $("loading").hidden = !file;
  $("loading").lastChild.textContent = file ? `Reading ${file.name}` : "";
  Object.assign($("loaded"), { ariaBusy: Boolean(file), inert: Boolean(file) && file !== shown });
}

function open(file) {
  wanted = file ?? wanted;
  return explain();
}

onModel(({ info }) => {
  offer($("against"), [new Option(info.multi_label ? "no other label" : "the runner-up", ""), ...info.classes.map((name) => new Option(name, name))]);
  explain().catch(report);
});

kept().catch(() => null).then((file) => {
  if (!file || wanted) return;
  wanted = file;
  if (store.model) explain().catch(report);
});

onFiles($("file"), ([file]) => open(file));
$("against").onchange = action(explain);
document.ondragover = (event) => event.preventDefault();
document.addEventListener("drop", action((event) => {
  if (openTab() === "review") return;
  event.preventDefault();
  showTab("image");
  return open(event.dataTransfer.files[0]);
}));
