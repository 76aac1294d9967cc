// The Classes, Components and Suspects tabs.

import { action } from "./alerts.js";
import { card, holdField, sharedCard } from "./cards.js";
import { $, allow, offer, redraw } from "./dom.js";
import { decide, onModel, onState, store } from "./store.js";

const partWith = (id) => store.model.parts.find((part) => part.id === id);

function showParts() {
  const wanted = $("find").value.toLowerCase();
  const found = store.model.parts.filter(({ id, name }) => `#${id} ${name}`.toLowerCase().includes(wanted));
  redraw($("parts"), found.map((part) => card(part)));
}

function showReasons() {
  const label = $("class").value;
  const notes = new Map(store.model.reasons[label]?.map(({ id, note }) => [id, note]));
  const unused = store.model.parts.filter(({ id }) => !notes.has(id));
  const isHeld = ({ holds }) => holds.some((hold) => hold.label === label);
  const parts = [...[...notes.keys()].map(partWith), ...unused.sort((a, b) => isHeld(b) - isHeld(a))];
  redraw($("reasons"), parts.map((part) => card(part, notes.get(part.id) ?? "This class hardly uses it.", holdField(part, label))));
}

onModel(({ info, shared, taught, suspects }) => {
  document.querySelector("[data-tab=parts]").textContent = `${info.part[0].toUpperCase()}${info.part.slice(1)}s`;
  document.querySelector("[data-tab=suspects]").textContent = `Suspects (${suspects.length})`;
  offer($("class"), taught.map((name) => new Option(name, name)));
  $("sharing").hidden = !shared.length;
  redraw($("shared"), shared.map((part) => sharedCard(part, part.looks.map(partWith))));
  showParts();
  showReasons();
  const cards = suspects.map(({ id, reason }) => card(partWith(id), reason));
  redraw($("suspects"), cards.length ? cards : ["No component looks like a shortcut."]);
});

onState(({ job }) => allow($("suggest"), !job.running));

$("suggest").onclick = action(() => decide("apply", () => ({ auto_name: true })));
$("class").onchange = showReasons;
$("find").oninput = showParts;
