// Users' text reaches the page only as text nodes. The server renders and escapes explanations.

const POLL_MS = 300;
const DRAWING_SIDE_REM = 22;

const $ = (id) => document.getElementById(id);
const percent = (share) => {
  if (share === null) return "–";
  return share >= 0.9995 && share < 1 - 1e-6 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
};

let model; // The draft if there is one, and otherwise the served model.
let image = null; // { file, width, height, box }
const pending = new Map(); // From a key to { text, addTo(request) }.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

async function call(route, body) {
  const options = { method: body === undefined ? "GET" : "POST", body, headers: {} };
  if (body !== undefined && !(body instanceof FormData)) {
    options.body = JSON.stringify(body);
    options.headers["Content-Type"] = "application/json";
    if ($("token").value) options.headers.Authorization = `Bearer ${$("token").value}`;
  }
  const response = await fetch(`/workbench/${route}`, options);
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

function form(...pairs) {
  const data = new FormData();
  for (const [name, value] of [["file", image.file], ...pairs]) data.append(name, value);
  return data;
}

// Wraps a handler, so that whatever goes wrong is shown.
const reporting = (handler) => async (event) => {
  $("problem").hidden = true;
  try {
    await handler(event);
  } catch (error) {
    Object.assign($("problem"), { textContent: error.message, hidden: false });
    $("problem").scrollIntoView({ block: "nearest" });
  }
};

function showTab(name) {
  for (const tab of document.querySelectorAll("[data-tab]")) tab.ariaSelected = tab.dataset.tab === name;
  for (const panel of document.querySelectorAll("[data-panel]")) panel.hidden = panel.dataset.panel !== name;
}

// Browsing

async function loadModel() {
  model = await (await call("model")).json();
  const { info, edits } = model;
  const noun = info.method === "icaps" ? "Concepts" : "Components";
  document.querySelector(".workbench").classList.toggle("is-icaps", info.method === "icaps");
  document.querySelector("[data-tab=parts]").textContent = noun;
  document.querySelector("[data-tab=suspects]").textContent = `Suspects (${model.suspects.length})`;
  $("title").textContent = model.name + (edits.length ? ", edited" : "");
  $("summary").textContent = `${info.classes.length} classes, ${info.components} ${noun.toLowerCase()}, ${percent(info.accuracy)} right on ${info.scored_on} images.`;
  $("locked").hidden = !model.needs_token;
  if (!$("class").length) {
    const options = () => info.classes.map((name) => new Option(name, name));
    $("against").append(new Option("the runner-up", ""), ...options());
    $("class").append(...options());
    $("owner").append(...options());
    $("name").value = `${model.name}-edited`;
  }
  showDraft();
  showCards();
}

function showCards() {
  const parts = new Map(model.parts.map((part) => [part.id, part]));
  const wanted = $("find").value.toLowerCase();
  const found = model.parts.filter((part) => `#${part.id} ${part.name}`.toLowerCase().includes(wanted));
  $("parts").replaceChildren(...found.map((part) => card(part)));

  const suspects = model.suspects.map((one) => card(parts.get(one.id), one.reason));
  $("suspects").replaceChildren(...(suspects.length ? suspects : ["There are none."]));

  const name = $("class").value;
  const reasons = (model.reasons[name] ?? []).map(({ id, present, absent }) => {
    const note = `Must be ${present >= absent ? "present" : "absent"}: ${percent(present + absent)} of the reasoning.`;
    return card(parts.get(id), note, holdControl(name, id));
  });
  const used = new Set((model.reasons[name] ?? []).map(({ id }) => id));
  const unused = model.parts.filter(({ id }) => !used.has(id));
  $("reasons").replaceChildren(...reasons, ...unused.map((part) => card(part, "Doesn't matter.", holdControl(name, part.id))));
  showPending();
}

function card(part, note, control) {
  const { id } = part;
  const name = element("input", { value: pending.get(`name ${id}`)?.name ?? part.name, ariaLabel: `Name of #${id}` });
  name.oninput = () => {
    const text = name.value.trim();
    const change = { name: text, text: `Name #${id} “${text}”`, addTo: (request) => (request.names[id] = text) };
    propose(`name ${id}`, text && text !== part.name ? change : null);
  };
  const ban = element("button", { className: "cbc", ariaLabel: `Ban #${id}`, ariaPressed: pending.has(`ban ${id}`) }, "Ban");
  ban.onclick = () => {
    const change = { text: `Ban #${id}`, addTo: (request) => request.ban.push(id) };
    propose(`ban ${id}`, pending.has(`ban ${id}`) ? null : change);
    ban.ariaPressed = pending.has(`ban ${id}`);
  };
  return element("div", { className: "component" },
    element("span", { className: "portrait" },
      part.picture && element("img", { className: "itself", src: part.picture, alt: "The component" }),
      part.crops && element("img", { className: "strip", src: part.crops, alt: "Training crops" })),
    element("span", { className: "controls" }, element("small", {}, `#${id}`), name, ban),
    note && element("small", {}, note),
    control);
}

function holdControl(className, id) {
  const key = `hold ${id} ${className}`;
  const states = ["present", "absent", "indefinite"].map((state) => new Option(`Hold at ${state}`, state));
  const select = element("select", { ariaLabel: `Hold #${id}` }, new Option("Leave as it is", ""), ...states, new Option("Let it train", "free"));
  select.value = pending.get(key)?.state ?? "";
  select.onchange = () => {
    const state = select.value;
    const text = `Set #${id} to ${state} in “${className}”`;
    propose(key, state && { state, text, addTo: (request) => request.hold.push([className, id, state]) });
  };
  return select;
}

// Explaining

async function open(file) {
  if (!file) return;
  image = { file };
  $("loaded").hidden = true;
  const response = await call("upright", form());
  [image.width, image.height] = response.headers.get("Image-Size").split(",").map(Number);
  showPicture($("upright"), await response.blob());
  const ratio = image.width / image.height;
  Object.assign($("canvas").style, { aspectRatio: ratio, maxWidth: `${DRAWING_SIDE_REM * Math.min(ratio, 2)}rem` });
  $("box").hidden = $("add").disabled = true;
  await explain();
  $("owner").value = image.label;
}

async function explain() {
  if (!image) return;
  const views = await (await call("view", form(["against", $("against").value]))).json();
  const titles = views.length > 1 ? ["Before", "After"] : [];
  $("explanations").className = views.length > 1 ? "pair" : "";
  $("explanations").replaceChildren(...views.map((view, index) =>
    element("div", {}, titles[index] && element("h3", {}, titles[index]), element("div", { innerHTML: view.html }))));
  image.label = views.at(-1).label;
  $("loaded").hidden = false;
  if (model.info.method === "icaps") await showSliders(views.at(-1).evidence);
}

function showPicture(node, blob) {
  URL.revokeObjectURL(node.src);
  node.src = URL.createObjectURL(blob);
}

async function showSliders(evidence) {
  const sliders = model.parts.map((part) => {
    const { value } = evidence.find((item) => item.id === part.id);
    const [min, max] = [Math.min(part.span[0], value), Math.max(part.span[1], value)];
    return element("input", { type: "range", step: "any", min, max, value });
  });
  let latest = 0;
  const redraw = async () => {
    const turn = ++latest;
    const blob = await (await call("draw", form(...sliders.map((one) => ["concepts", one.value])))).blob();
    if (turn === latest) showPicture($("redrawn"), blob); // Answers may overtake each other.
  };
  for (const slider of sliders) slider.oninput = reporting(redraw);
  $("sliders").replaceChildren(...sliders.map((slider, index) => element("label", {}, model.parts[index].name, slider)));
  await redraw();
}

function startBox(down) {
  const frame = $("canvas").getBoundingClientRect();
  const inside = (share) => Math.min(1, Math.max(0, share));
  const place = (event) => [inside((event.clientX - frame.left) / frame.width), inside((event.clientY - frame.top) / frame.height)];
  const [x0, y0] = place(down);
  $("canvas").setPointerCapture(down.pointerId);
  $("canvas").onlostpointercapture = () => ($("canvas").onpointermove = null);
  $("canvas").onpointermove = (move) => {
    const [x1, y1] = place(move);
    const [left, top, right, bottom] = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
    Object.assign($("box").style, { left: `${100 * left}%`, top: `${100 * top}%`, width: `${100 * (right - left)}%`, height: `${100 * (bottom - top)}%` });
    image.box = [left * image.width, top * image.height, right * image.width, bottom * image.height].map(Math.round);
    $("box").hidden = $("add").disabled = image.box[0] === image.box[2] || image.box[1] === image.box[3];
  };
}

async function addBox() {
  const [label, { box, file }] = [$("owner").value, image];
  const reader = new FileReader();
  await new Promise((resolve) => Object.assign(reader, { onload: resolve }).readAsDataURL(file));
  const drawing = { label, box, image: reader.result.split(",").at(-1) };
  propose(`add ${file.name} ${box}`, { text: `Add a component to “${label}”`, addTo: (request) => request.add.push(drawing) });
}

// Editing

function propose(key, change) {
  if (change) pending.set(key, change);
  else pending.delete(key);
  showPending();
}

function showPending() {
  const items = [...pending].map(([key, { text }]) => {
    const withdraw = () => pending.delete(key) && showCards();
    return element("li", {}, text, element("button", { onclick: withdraw, ariaLabel: `Withdraw: ${text}` }, "×"));
  });
  $("pending").replaceChildren(...(items.length ? items : [element("li", { className: "note" }, "None yet.")]));
}

function showDraft() {
  const { edits } = model;
  $("draft").hidden = !edits.length;
  $("saved").textContent = "";
  if (!edits.length) return;
  $("applied").replaceChildren(...edits.flatMap((edit) => edit.changes).map((text) => element("li", {}, text)));
  const [first, last] = [edits[0], edits.at(-1)];
  $("outcome").textContent = `Accuracy on ${last.scored_on} images: ${percent(first.accuracy_before)} before, ${percent(last.accuracy_after)} after. ${model.repair ?? ""}`;
}

async function apply() {
  const request = { names: {}, ban: [], hold: [], add: [], merge: $("merge").checked, anchor: $("anchor").checked };
  if ($("keep").value) request.keep = Number($("keep").value);
  for (const change of pending.values()) change.addTo(request);
  await call("apply", request);
  const { error } = await finished();
  if (error) throw new Error(error);
  $("keep").value = "";
  $("merge").checked = $("anchor").checked = false;
  await refresh();
}

async function finished() {
  for (;;) {
    const job = await (await call("job")).json();
    $("working").hidden = !job.running;
    for (const id of ["apply", "save", "discard"]) $(id).disabled = job.running;
    if (!job.running) return job;
    $("step").textContent = job.step;
    $("progress").value = job.done;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

async function refresh() {
  pending.clear();
  await loadModel();
  await explain();
}

async function save() {
  const saved = await (await call("save", { name: $("name").value })).json();
  $("saved").textContent = `Saved as ${saved.model}`;
}

for (const tab of document.querySelectorAll("[data-tab]")) {
  tab.onclick = () => {
    showCards();
    showTab(tab.dataset.tab);
  };
}
$("file").onchange = reporting(() => open($("file").files[0]));
document.ondragover = (event) => event.preventDefault();
document.ondrop = reporting((event) => {
  event.preventDefault();
  showTab("image");
  return open(event.dataTransfer.files[0]);
});
$("locked").onsubmit = (event) => event.preventDefault();
$("against").onchange = reporting(explain);
$("class").onchange = $("find").oninput = showCards;
$("canvas").onpointerdown = startBox;
$("add").onclick = reporting(addBox);
$("apply").onclick = reporting(apply);
$("save").onclick = reporting(save);
$("discard").onclick = reporting(() => call("discard", {}).then(refresh));

showTab("image");
reporting(async () => {
  await loadModel();
  if ((await (await call("job")).json()).running) await finished().then(refresh); // After a reload.
})();
