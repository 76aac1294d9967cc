// The image of the queue that is on screen, and its explanation, which may come later.

import { report } from "./alerts.js";
import { $, element, rendered, showPicture, turns } from "./dom.js";
import { call } from "./requests.js";
import { onModel, onState, store } from "./store.js";

const SMALL_SIDE = 100;
const CAUTION = "The model may have trained on this image and memorised its label, so the explanation below may agree with a wrong label.";

const nextTurn = turns();
const listeners = [];
let search; // the id of the search that filled the queue
let wanted = null; // a path
let visible = null; // Only an image that the user can see takes a label.
let arriving = Promise.resolve();
let explaining = Promise.resolve(); // One at a time, so that quick labels don't swamp the server.
let pictures = new Map();

export const items = () => store.state.review.items;
export const current = () => items().find(({ path }) => path === wanted);
export const isVisible = () => visible !== null && visible === wanted;
export const onItem = (listener) => listeners.push(listener);

// Resolves once the image that is wanted by then has appeared, or failed to.
export async function arrived() {
  for (let awaited; awaited !== arriving; ) await (awaited = arriving);
}

export function nextUnlabelled() {
  const at = items().indexOf(current());
  return [...items().slice(at + 1), ...items().slice(0, Math.max(at, 0))].find(({ given }) => given === null);
}

export const step = (by) => goTo(items().at((items().indexOf(current()) + by) % items().length)?.path);

export function goTo(path = null) {
  [wanted, visible] = [path, null];
  const isLatest = nextTurn();
  $("item").hidden = !current();
  $("reading").replaceChildren();
  if (current()) arriving = show(isLatest);
}

async function show(isLatest) {
  $("item").ariaBusy = true;
  for (const listener of listeners) listener();
  const fetched = ({ path }) => [path, pictures.get(path) ?? call("review/picture", { path }).then((response) => response.blob())];
  pictures = new Map([current(), nextUnlabelled()].filter(Boolean).map(fetched));
  for (const [path, picture] of pictures) picture.catch(() => pictures.delete(path));
  try {
    const picture = await pictures.get(wanted);
    if (!isLatest()) return;
    showPicture($("picture"), picture);
    await $("picture").decode();
    if (!isLatest()) return;
    $("picture").classList.toggle("coarse", $("picture").naturalWidth < SMALL_SIDE);
    visible = wanted;
    explain();
    if (!document.activeElement.closest("aside, dialog")) $("item").focus({ preventScroll: true });
  } catch (error) {
    if (!isLatest()) return;
    $("picture").src = "data:,";
    report(error);
  }
  $("item").ariaBusy = false;
}

function explain() {
  const { path, label } = current();
  explaining = explaining.then(async () => {
    if (path !== visible) return;
    const { html } = await (await call("review/explanation", { path })).json();
    if (path !== visible) return;
    $("reading").replaceChildren(...(label === null ? [] : [element("p", { className: "note" }, CAUTION)]), rendered(html));
  }).catch((error) => path === visible && report(error));
}

onModel(() => isVisible() && current() && explain());

// The image stays while others are added or labelled around it. Only a new search replaces it.
onState(({ review }) => {
  if (search === (search = review.search) && current()) return;
  goTo((items().find(({ given }) => given === null) ?? items()[0])?.path);
});
