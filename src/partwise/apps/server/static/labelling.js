// Labelling the image on screen, with a key for each label.

import { action, ask, report } from "./alerts.js";
import { classMark } from "./cards.js";
import { $, allow, element, redraw, say } from "./dom.js";
import { arrived, current, goTo, isVisible, items, nextUnlabelled, onItem, step } from "./queue.js";
import { colourOf, onState, send, store } from "./store.js";
import { openTab } from "./tabs.js";

const KEYS = [..."1234567890abcdefghijklmnopqrstuvwxyz"];
const NO_LABEL = "none";

let ticked = new Set(); // With several labels, keys tick them, and Enter gives all that are ticked.
const waiting = []; // What the user has asked for. The first is being done.

const isMultiLabel = () => store.model.info.multi_label;
const labelsIn = (text) => (isMultiLabel() ? text.split("|").filter((label) => label !== NO_LABEL) : [text]);
const fileName = (path) => path.split(/[\\/]/).at(-1);
const isolated = (text) => `\u2068${text}\u2069`; // A name's own direction ends with the name.

// Keys that are pressed ahead take their turns, each once its image is on screen. They are dropped
// if things don't go as they assumed: at a failure, a question, a new search or the queue's end.
const dropLater = () => waiting.splice(1);

async function inTurn(task) {
  if (waiting.push(task) > 1) return;
  while (waiting.length) {
    await arrived();
    try {
      await waiting[0]();
    } catch (error) {
      dropLater();
      report(error);
    }
    waiting.shift();
  }
}

// A click is aimed at what is on screen, so it never waits for another image.
const atOnce = (task) => action(() => (waiting.length || !isVisible() ? null : inTurn(task)));

// A class keeps its key for as long as the tab is open, since people press keys from habit. A class
// whose name is one letter or digit gets that key, if it is still free.
function keyed() {
  const { classes: given, table } = store.state.review;
  const classes = [...new Set([...store.model.taught, ...given.flatMap(labelsIn), ...ticked])];
  const keys = new Map(JSON.parse(sessionStorage[`keys for ${table}`] ?? "[]"));
  const isFree = (key) => ![...keys.values()].includes(key);
  for (const label of classes.filter((label) => !keys.has(label))) {
    const own = KEYS.includes(label) && isFree(label);
    keys.set(label, own ? label : (KEYS.find((key) => isFree(key) && !classes.includes(key)) ?? null));
  }
  sessionStorage[`keys for ${table}`] = JSON.stringify([...keys]);
  return [...keys].filter(([label]) => classes.includes(label)).map(([label, key]) => ({ label, key }));
}

// What Enter gives. A model may also answer "unusual", which is not a class to label with.
function suggestion() {
  if (!isMultiLabel()) return store.model.taught.find((label) => label === current()?.suggested);
  return keyed().map(({ label }) => label).filter((label) => ticked.has(label)).join("|") || NO_LABEL;
}

function showChoices() {
  const { path, label, given, message } = current();
  const suggested = suggestion();
  $("place").textContent = `${items().indexOf(current()) + 1} of ${items().length}${given === null ? "" : `: you labelled it “${given}”`}`;
  $("path").textContent = path;
  $("why").textContent = [label && `Its label in your data is “${label}”.`, message, suggested && `Enter gives “${suggested}”.`].filter(Boolean).join(" ");
  $("accept").hidden = !isMultiLabel();
  const choices = keyed();
  $("classes").replaceChildren(...choices.map((choice) => new Option(choice.label)));
  redraw($("choices"), choices.map((choice) => {
    const properties = isMultiLabel()
      ? { ariaPressed: ticked.has(choice.label) }
      : { className: choice.label === suggested ? "suggested" : "", ariaPressed: choice.label === given };
    const button = element("button", { ...properties, name: choice.label }, choice.key && element("kbd", {}, choice.key), " ", classMark(choice.label));
    button.style.setProperty("--colour", colourOf(choice.label));
    button.onclick = atOnce(() => choose(choice.label));
    return button;
  }));
}

// Says whether the label was taken.
async function choose(label) {
  if (!isMultiLabel()) return give(label);
  if (!ticked.delete(label)) ticked.add(label);
  showChoices();
  $("item").focus({ preventScroll: true });
  return true;
}

async function give(label) {
  if (label === undefined || !isVisible()) return void dropLater();
  const { path, given } = current();
  const request = { path, label, replaces: given };
  try {
    await send("review/label", request);
  } catch (error) {
    if (error.kind !== "new_class") throw error;
    dropLater();
    if (!(await ask(`${error.message} Is it a new class?`, "Add a new class"))) return false;
    await send("review/label", { ...request, adds_class: true });
  }
  say($("undone"), "");
  if (current()?.path === path && nextUnlabelled()) goTo(nextUnlabelled().path);
  else dropLater();
  return true;
}

async function undo() {
  const { last } = store.state.review;
  if (!last) return;
  if (!items().some(({ path }) => path === last.path)) {
    dropLater();
    if (!(await ask(`Take back the label “${isolated(last.label)}” of ${isolated(last.path)}? That image isn't in this queue.`, "Take it back"))) return;
  }
  await send("review/undo", last);
  say($("undone"), `Took back “${isolated(last.label)}” from ${isolated(fileName(last.path))}.`);
  if (items().some(({ path }) => path === last.path)) goTo(last.path);
}

onItem(() => {
  const { given, label, suggested } = current();
  ticked = new Set(isMultiLabel() ? labelsIn(given ?? label ?? suggested) : []);
  showChoices();
});

let search;
onState(({ review }) => {
  const { last } = review;
  if (search !== (search = review.search)) dropLater();
  if (current()) showChoices();
  allow($("unlabel"), last);
  $("last").textContent = last ? `“${isolated(last.label)}” for ${isolated(fileName(last.path))}` : "a label";
});

$("previous").onclick = action(() => step(-1));
$("next").onclick = action(() => step(1));
$("accept").onclick = atOnce(() => give(suggestion()));
$("unlabel").onclick = action(() => waiting.length || inTurn(undo));
$("other").onsubmit = atOnce(async () => {
  const label = $("typed").value.trim();
  ticked.delete(label); // Typing a label ticks it, even if it is ticked already.
  if (await choose(label)) $("typed").value = "";
});

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey, repeat } = event;
  const isElsewhere = openTab() !== "review" || target.closest("input:not([type=file]), select, dialog");
  if (isElsewhere || ctrlKey || metaKey || altKey || repeat || !store.state) return;
  const label = current() && keyed().find((choice) => choice.key === key.toLowerCase())?.label;
  const task = label ? () => choose(label) : {
    Backspace: undo,
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    Enter: !target.closest("button, a, summary, input") && (() => give(suggestion())),
  }[key];
  if (!task) return;
  event.preventDefault();
  action(() => inTurn(task))();
});
