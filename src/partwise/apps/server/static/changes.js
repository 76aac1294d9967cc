// The staged changes, Apply, and the job's progress.

import { action } from "./alerts.js";
import { $, allow, counted, element, redraw, say } from "./dom.js";
import { boundField } from "./fields.js";
import { decide, onState, propose, send, staged } from "./store.js";

const SWITCHES = ["merge", "anchor"];
let listed;

function item({ key, text, note }) {
  const withdraw = element("button", { name: key, ariaLabel: `Withdraw: ${text}` }, "×");
  withdraw.onclick = action(() => propose(key, null));
  return element("li", {}, element("span", {}, text, note && element("small", {}, note)), withdraw);
}

onState(({ staged: changes, steps, waiting, job }) => {
  if (listed !== (listed = JSON.stringify(changes))) {
    const none = element("li", { className: "note" }, "None yet. Your changes are listed here. Apply tries them on a draft, and the served model stays as it is.");
    redraw($("pending"), changes.length ? changes.map(item) : [none], $("apply"));
  }
  for (const kind of SWITCHES) $(kind).checked = Boolean(staged(kind));
  $("toggle").textContent = `${counted(changes.length, "change")}, ${counted(steps.length + waiting.length, "step")}`;

  allow($("apply"), !job.running && changes.length + waiting.length > 0);
  if (!job.running && document.activeElement === $("cancel")) $("apply").focus();
  $("cancel").hidden = $("working").hidden = !job.running;
  say($("step"), job.step);
  $("progress").value = job.done;
  say($("notice"), job.error ?? job.notice);
});

boundField($("keep"), () => staged("keep")?.count ?? "", () => {
  const count = $("keep").valueAsNumber;
  return propose("keep", Number.isInteger(count) && { kind: "keep", count });
});
for (const kind of SWITCHES) $(kind).onchange = action(() => propose(kind, $(kind).checked && { kind }));
$("apply").onclick = action(() => decide("apply"));
$("cancel").onclick = action(() => send("cancel"));
$("toggle").onclick = () => ($("toggle").ariaExpanded = $("toggle").ariaExpanded !== "true");
