// The applied steps with their results, and saving or discarding them.

import { action, ask } from "./alerts.js";
import { $, allow, counted, element, redraw, say } from "./dom.js";
import { decide, onModel, onState } from "./store.js";

let listed;

function figures([head, ...rows]) {
  const row = (cells, tag) => element("tr", {}, ...cells.map((text) => element(tag, {}, text)));
  return head && element("table", {}, row(head, "th"), ...rows.map((cells) => row(cells, "td")));
}

function entry({ changes, table = [], notes }, button) {
  return element("li", {},
    element("b", {}, ...changes.map((text) => element("div", {}, text))), button,
    figures(table), ...notes.map((text) => element("p", {}, text)));
}

function applied(step, isIdle) {
  const undo = element("button", { name: step.id, ariaLabel: `Undo: ${step.changes.join(", ")}` }, "Undo");
  undo.onclick = action(() => decide("undo", () => ({ step: step.id })));
  allow(undo, isIdle);
  return entry(step, undo);
}

const waited = (changes) => entry({ changes, notes: ["This step is from before the server restarted. Press Apply to redo it."] });

onModel(({ name, earlier }) => {
  $("name").value ||= `${name}-edited`;
  $("earlier").hidden = !earlier.length;
  $("earlier").querySelector("ol").replaceChildren(...earlier.map((edit) => entry(edit)));
});

onState(({ staged, steps, waiting, job, saved }) => {
  if (listed !== (listed = JSON.stringify([steps, waiting, job.running]))) {
    const entries = [...steps.map((step) => applied(step, !job.running)), ...waiting.map(waited)];
    redraw($("applied"), entries, $("apply"));
  }
  $("draft").hidden = !steps.length && !waiting.length;
  $("saving").hidden = !steps.length;
  allow($("save"), !job.running);
  allow($("discard"), !job.running && staged.length + steps.length + waiting.length > 0);
  say($("saved"), saved && `Saved as ${saved}`);
});

$("saving").onsubmit = action(() => decide("save", async ({ staged }) => {
  const question = `${counted(staged.length, "change")} not yet applied will be left out of the saved model.`;
  if (staged.length && !(await ask(question, "Save without"))) return null;
  return { name: $("name").value, without_staged: true };
}));

$("discard").onclick = action(() => decide("discard", async ({ staged, steps, waiting }) => {
  const lost = `${counted(staged.length, "unapplied change")} and ${counted(steps.length + waiting.length, "applied step")}`;
  return (await ask(`Discard ${lost}? Saved models and your labels are kept.`, "Discard")) ? {} : null;
}));
