// The Review tab: filling the queue, learning from its labels, and the comparison.

import { action, report } from "./alerts.js";
import { $, allow, counted, rendered, say } from "./dom.js";
import { call, upload } from "./requests.js";
import { decide, onState, send } from "./store.js";
import { openTab } from "./tabs.js";
import "./labelling.js";

let compared; // the id of the step whose comparison is shown

async function addImages(files) {
  const refusals = [];
  for (const [at, file] of files.entries()) {
    say($("queue"), `Adding ${file.name}, ${at + 1} of ${files.length}`);
    await upload("review/image", file).catch((error) => refusals.push(`${file.name}: ${error.message}`));
  }
  if (refusals.length < files.length) await send("review/find", { source: "new" });
  if (refusals.length) throw new Error(`${counted(refusals.length, "file")} not added. ${refusals[0]}`);
}

async function showComparison() {
  const step = compared;
  if (!step || !$("comparison").open) return;
  const html = await (await call(`review/comparison?step=${step}`)).text();
  if (step === compared) $("comparison").lastChild.replaceChildren(rendered(html));
}

onState(({ review, steps, job }) => {
  const { summary, skipped, items, labels, learnt, last, table } = review;
  const start = "Check the training labels that the model doubts, or label the new images that would teach it most.";
  const done = items.length && items.every(({ given }) => given !== null) ? "All of these have a label." : "";
  const unread = skipped.length ? `${counted(skipped.length, "file")} could not be read. ${skipped[0]}` : "";
  say($("queue"), [summary ?? start, done, unread].join(" ").trim());
  say($("labels"), labels ? `${counted(labels, "label")} in ${table}${learnt ? ", which the draft has learnt" : ""}` : "");
  for (const id of ["doubts", "new"]) allow($(id), !job.running);
  allow($("learn"), labels && !learnt && !job.running);
  allow($("unlabel"), last !== null);

  if (compared === (compared = steps.findLast((step) => step.compared)?.id)) return;
  $("comparison").hidden = !compared;
  $("comparison").lastChild.replaceChildren();
  if ($("comparison").open) showComparison().catch(report);
  else $("comparison").open = Boolean(compared) && openTab() === "review";
});

for (const source of ["doubts", "new"]) $(source).onclick = action(() => send("review/find", { source }));
$("unlabelled").onchange = action(() => addImages([...$("unlabelled").files]));
$("learn").onclick = action(() => decide("review/learn"));
$("comparison").ontoggle = () => showComparison().catch(report);
document.addEventListener("drop", action((event) => {
  if (openTab() !== "review") return;
  event.preventDefault();
  return addImages([...event.dataTransfer.files]);
}));
