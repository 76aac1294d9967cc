// The Review tab: filling the queue, learning from its labels, and the comparison.

import { action, onFiles, report } from "./alerts.js";
import { $, allow, counted, rendered, say } from "./dom.js";
import { goTo } from "./queue.js";
import { call, upload } from "./requests.js";
import { decide, onState, poll } from "./store.js";
import { openTab } from "./tabs.js";
import "./labelling.js";

const MOST_REFUSALS = 3; // that are spelt out

let compared; // the id of the step whose comparison is shown

// The first of them is shown at once, so labelling can start while the others arrive.
async function addImages(files) {
  const refusals = [];
  for (const [at, file] of files.entries()) {
    say($("adding"), `Adding ${file.name}, ${at + 1} of ${files.length}`);
    try {
      const { path } = await (await upload("review/image", file)).json();
      await poll();
      if (at === refusals.length) goTo(path);
    } catch (error) {
      refusals.push(`${file.name}: ${error.message}`);
    }
  }
  say($("adding"), "");
  if (refusals.length) throw new Error(`${counted(refusals.length, "file")} not added. ${refusals.slice(0, MOST_REFUSALS).join(" ")}`);
}

async function showComparison() {
  const step = compared;
  if (!step || !$("comparison").open) return;
  const html = await (await call(`review/comparison?step=${step}`)).text();
  if (step === compared) $("comparison").lastChild.replaceChildren(rendered(html));
}

onState(({ review, steps, job }) => {
  const { summary, skipped, items, labels, learnt, table, error } = review;
  const start = "Check the training labels that the model doubts, or label the new images that would teach it most.";
  const done = items.length && items.every(({ given }) => given !== null) ? "All of these have a label." : "";
  const unread = skipped.length ? `${counted(skipped.length, "file")} could not be read. ${skipped[0]}` : "";
  say($("queue"), [summary ?? (items.length ? "" : start), done, unread].join(" ").trim());
  const taught = steps.findLast((step) => step.reach.length);
  say($("labels"), labels ? [`${counted(labels, "label")} in ${table}.`, ...(learnt ? taught.reach : [])].join(" ") : "");
  say($("unreadable"), error);
  for (const id of ["doubts", "new"]) allow($(id), !job.running);
  allow($("learn"), labels && !learnt && !job.running);

  if (compared === (compared = taught?.id)) return;
  $("comparison").hidden = !compared;
  $("comparison").lastChild.replaceChildren();
  if ($("comparison").open) showComparison().catch(report);
  else $("comparison").open = Boolean(compared) && openTab() === "review";
});

for (const source of ["doubts", "new"]) $(source).onclick = action(() => decide("review/find", () => ({ source })));
onFiles($("unlabelled"), addImages);
$("learn").onclick = action(() => decide("review/learn"));
$("comparison").ontoggle = () => showComparison().catch(report);
document.addEventListener("drop", action((event) => {
  if (openTab() !== "review") return;
  event.preventDefault();
  return addImages([...event.dataTransfer.files]);
}));
