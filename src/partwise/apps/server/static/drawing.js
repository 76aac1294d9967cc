// A box on the user's image, by pointer, arrow keys or numbers, for a component or a region.

import { action } from "./alerts.js";
import { $, allow, offer, showPicture } from "./dom.js";
import { colourOf, onModel, send, store } from "./store.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEPS = 50; // across the longer side
const LEAST_DRAG = { mouse: 3, finger: 12 }; // each way, in pixels of the screen

const fields = [...$("edges").querySelectorAll("input")];
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
let image; // { file, size }
let box = null; // left, top, right and bottom, in the image's pixels
const listeners = [];

export const onBox = (listener) => listeners.push(listener);
export const drawn = () => ({ box, size: image?.size });

export function drawOn({ file, size, picture }, label) {
  image = { file, size };
  showPicture($("upright"), picture);
  $("canvas").style.setProperty("--ratio", size[0] / size[1]);
  if (store.model.taught.includes(label)) $("owner").value = label;
  colour();
  setBox(null);
}

function setBox(edges, typedIn) {
  const inside = edges?.map((edge, at) => clamp(Math.round(edge), 0, image.size[at % 2]));
  box = inside && inside[0] < inside[2] && inside[1] < inside[3] ? inside : null;
  if (!typedIn) fields.forEach((field, at) => (field.value = box?.[at] ?? ""));
  $("box").hidden = !box;
  allow($("add"), box);
  for (const listener of listeners) listener();
  if (!box) return;
  const [left, top, right, bottom] = box.map((edge, at) => (100 * edge) / image.size[at % 2]);
  $("box").style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
}

function colour() {
  $("box").style.setProperty("--colour", colourOf($("owner").value));
}

// A tap, a slip or a gesture that the browser takes over leaves the box as it was.
$("canvas").onpointerdown = (down) => {
  if (!down.isPrimary || down.button) return;
  const place = ({ clientX, clientY }) => {
    const { left, top, width, height } = $("canvas").getBoundingClientRect();
    return [(image.size[0] * (clientX - left)) / width, (image.size[1] * (clientY - top)) / height];
  };
  const [before, [x0, y0]] = [box, place(down)];
  $("canvas").setPointerCapture(down.pointerId);
  $("canvas").onlostpointercapture = () => ($("canvas").onpointermove = $("canvas").onpointercancel = null);
  $("canvas").onpointercancel = () => setBox(before);
  $("canvas").onpointermove = (move) => {
    if (!move.isPrimary) return;
    const [x1, y1] = place(move);
    const side = Math.min(Math.abs(move.clientX - down.clientX), Math.abs(move.clientY - down.clientY));
    const isDrawn = side >= (down.pointerType === "touch" ? LEAST_DRAG.finger : LEAST_DRAG.mouse);
    setBox(isDrawn ? [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)] : before);
  };
};

$("canvas").onkeydown = (event) => {
  if (!Object.hasOwn(ARROWS, event.key)) return;
  event.preventDefault();
  const [width, height] = image.size;
  if (!box) return setBox([width / 3, height / 3, (2 * width) / 3, (2 * height) / 3]);
  const [left, top, right, bottom] = box;
  const [dx, dy] = ARROWS[event.key].map((sign) => sign * Math.ceil(Math.max(width, height) / KEY_STEPS));
  if (event.shiftKey) return setBox([left, top, Math.max(left + 1, right + dx), Math.max(top + 1, bottom + dy)]);
  const [x, y] = [clamp(dx, -left, width - right), clamp(dy, -top, height - bottom)];
  setBox([left + x, top + y, right + x, bottom + y]);
};

$("edges").oninput = () => setBox(fields.map((field) => field.valueAsNumber), true);
$("owner").onchange = colour;
$("add").onclick = action(async () => {
  const change = { kind: "add", label: $("owner").value, box };
  const reader = new FileReader();
  await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }).readAsDataURL(image.file));
  await send("stage", { change: { ...change, image: reader.result.split(",").at(-1) } });
});

onModel((model) => offer($("owner"), model.taught.map((name) => new Option(name, name))));
