// One image of the queue at a time, with a key for each label.

import { action, report } from "./alerts.js";
import { classMark } from "./cards.js";
import { $, element, rendered, turns } from "./dom.js";
import { call } from "./requests.js";
import { colourOf, onModel, onState, send, store } from "./store.js";
import { openTab } from "./tabs.js";

const KEYS = [..."1234567890abcdefghijklmnopqrstuvwxyz"];
const SMALL_SIDE = 100;
const NO_LABEL = "none";

const nextTurn = turns();
const items = () => store.state.review.items;
let queued; // the queue's paths, to notice when it is replaced
let at = 0;
let visible = null; // Only an image that the user can see takes a label.
let fetched = new Map();
let ticked = new Set(); // With several labels, keys tick them, and Enter gives all that are ticked.

const isMultiLabel = () => store.model.info.multi_label;
const labelsIn = (text) => (isMultiLabel() ? text.split("|").filter((label) => label !== NO_LABEL) : [text]);

// A class whose name is one letter or digit has that as its key.
function keyed() {
  const classes = [...new Set([...store.model.taught, ...store.state.review.classes.flatMap(labelsIn), ...ticked])];
  const free = KEYS.filter((key) => !classes.includes(key));
  return classes.map((label) => ({ label, key: KEYS.includes(label) ? label : free.shift() }));
}

// What Enter gives. A model may also answer "unusual", which is not a class to label with.
function suggestion() {
  if (!isMultiLabel()) return store.model.taught.find((label) => label === items()[at]?.suggested);
  return keyed().map(({ label }) => label).filter((label) => ticked.has(label)).join("|") || NO_LABEL;
}

function fetchItem({ path }) {
  return fetched.get(path) ?? call(`review/item?${new URLSearchParams({ path })}`).then((response) => response.json());
}

async function goTo(place) {
  const [isLatest, count] = [nextTurn(), items().length];
  at = count && (place + count) % count;
  visible = null;
  $("item").hidden = !count;
  $("item").ariaBusy = true;
  $("reading").replaceChildren();
  if (!count) return;
  ticked = new Set(isMultiLabel() ? labelsIn(items()[at].given ?? items()[at].label ?? items()[at].suggested) : []);
  showChoices();
  const [item, following] = [items()[at], items()[nextUnlabelled()]];
  fetched = new Map([item, following].map((wanted) => [wanted.path, fetchItem(wanted)]));
  for (const [path, answer] of fetched) answer.catch(() => fetched.delete(path));
  const { picture, html } = await fetched.get(item.path).catch((error) => ({ html: report(error) }));
  if (!isLatest()) return;
  $("picture").src = picture ?? "data:,";
  $("item").ariaBusy = false;
  if (!picture) return;
  const caution = "The model may have trained on this image, and so may have learnt its label by heart.";
  $("reading").append(...(item.label === null ? [] : [element("p", { className: "note" }, caution)]), rendered(html));
  visible = item.path;
  if (!document.activeElement.closest("aside")) $("item").focus({ preventScroll: true });
}

function nextUnlabelled() {
  const order = items().map((_, step) => (at + 1 + step) % items().length);
  return order.find((place) => items()[place].given === null) ?? at;
}

function showChoices() {
  const { path, label, given, message } = items()[at];
  const suggested = suggestion();
  $("place").textContent = `${at + 1} of ${items().length}${given === null ? "" : `: you labelled it “${given}”`}`;
  $("path").textContent = path;
  $("why").textContent = [label && `The data say “${label}”.`, message, suggested && `Enter gives “${suggested}”.`].filter(Boolean).join(" ");
  $("accept").hidden = !isMultiLabel();
  const choices = keyed();
  $("classes").replaceChildren(...choices.map((choice) => new Option(choice.label)));
  $("choices").replaceChildren(...choices.map((choice) => {
    const properties = isMultiLabel()
      ? { ariaPressed: ticked.has(choice.label) }
      : { className: choice.label === suggested ? "suggested" : "", ariaPressed: choice.label === given };
    const button = element("button", properties, choice.key && element("kbd", {}, choice.key), " ", classMark(choice.label));
    button.style.setProperty("--colour", colourOf(choice.label));
    button.onclick = action(() => choose(choice.label));
    return button;
  }));
}

async function choose(label) {
  if (!isMultiLabel()) return give(label);
  if (!ticked.delete(label)) ticked.add(label);
  showChoices();
  $("item").focus({ preventScroll: true });
}

async function give(label) {
  const path = visible;
  if (!path) return;
  visible = null;
  try {
    await send("review/label", { path, label });
  } catch (error) {
    visible = path;
    throw error;
  }
  await goTo(nextUnlabelled());
}

async function undo() {
  const { last } = store.state.review;
  await send("review/undo");
  const place = items().findIndex(({ path }) => path === last);
  if (place >= 0) await goTo(place);
}

onModel(() => {
  fetched.clear();
  queued = undefined;
});

onState(() => {
  if (queued !== (queued = JSON.stringify(items().map(({ path }) => path)))) {
    goTo(Math.max(0, items().findIndex(({ given }) => given === null)));
  } else if (items().length) showChoices();
});

$("picture").onload = () => $("picture").classList.toggle("coarse", $("picture").naturalWidth < SMALL_SIDE);
$("previous").onclick = action(() => goTo(at - 1));
$("next").onclick = action(() => goTo(at + 1));
$("accept").onclick = action(() => give(suggestion()));
$("unlabel").onclick = action(undo);
$("other").onsubmit = action(async () => {
  ticked.delete($("typed").value.trim()); // Typing a label ticks it, even if it is ticked already.
  await choose($("typed").value.trim());
  $("typed").value = "";
});

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey, repeat } = event;
  const isElsewhere = openTab() !== "review" || target.closest("input:not([type=file]), select, dialog");
  if (isElsewhere || ctrlKey || metaKey || altKey || repeat || !store.state) return;
  const button = { Backspace: "unlabel", ArrowLeft: "previous", ArrowRight: "next" }[key];
  const accepts = key === "Enter" && !target.closest("button, a, summary, input");
  const label = accepts ? suggestion() : keyed().find((choice) => choice.key === key.toLowerCase())?.label;
  if (!button && label === undefined) return;
  event.preventDefault();
  if (button) $(button).click();
  else action(() => (accepts ? give : choose)(label))();
});
