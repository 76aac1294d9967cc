// The server's state, and the draft that it names. The page draws these two and keeps no other.

import { report } from "./alerts.js";
import { $ } from "./dom.js";
import { call } from "./requests.js";

const POLL_MS = { idle: 1000, running: 200, patience: 15000 };

export const store = { state: null, model: null };
const listeners = { state: [], model: [] };
export const onState = (draw) => listeners.state.push(draw);
export const onModel = (draw) => listeners.model.push(draw);

let line = Promise.resolve(); // One request at a time, so that no state overtakes a newer one.
let sending = null;
const deciding = new Set(); // routes
let timer;

function inLine(task) {
  const done = line.then(task);
  line = done.catch(() => {});
  return done;
}

async function accept(state) {
  const isNewDraft = state.draft !== store.model?.draft;
  if (isNewDraft) store.model = await (await call("model")).json();
  store.state = state;
  if (isNewDraft) for (const draw of listeners.model) draw(store.model);
  for (const draw of listeners.state) draw(state);
}

async function fetchState(known = "") {
  const response = await call(`state?known=${known}`, undefined, AbortSignal.timeout(POLL_MS.patience));
  return response.status === 204 ? null : response.json();
}

export function poll() {
  return inLine(async () => {
    const state = await fetchState(store.state?.version).catch(() => undefined);
    $("offline").hidden = state !== undefined;
    if (state) await accept(state);
  }).catch(report).finally(pollLater);
}

function pollLater() {
  clearTimeout(timer);
  timer = setTimeout(poll, store.state?.job.running ? POLL_MS.running : POLL_MS.idle);
}

export function send(route, body = {}) {
  const sent = inLine(async () => {
    try {
      await accept(await (await call(route, body)).json());
    } catch (error) {
      // The controls must show what the server has, and not what was asked for.
      await accept(await fetchState().catch(() => store.state));
      throw error;
    }
  }).finally(() => {
    if (sending === sent) sending = null;
    pollLater();
  });
  return (sending = sent);
}

// Send a request with the version on screen, which the server refuses if that is stale.
// `details` gives the body. It may ask the user first, and returns null to cancel.
// To ask again before the answer has come is to ask once.
export async function decide(route, details = () => ({})) {
  if (deciding.has(route)) return;
  deciding.add(route);
  try {
    if (sending) await sending;
    const shown = store.state;
    const body = await details(shown);
    if (body) await send(route, { ...body, version: shown.version });
  } finally {
    deciding.delete(route);
  }
}

// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || poll());

export const colourOf = (label) => store.model.colours[store.model.info.classes.indexOf(label)] ?? "var(--muted)";

export const staged = (key) => store.state?.staged.find((change) => change.key === key);

// Stage a change or, given none, withdraw the change with this key.
export const propose = (key, change) => (change ? send("stage", { change }) : send("withdraw", { key }));
