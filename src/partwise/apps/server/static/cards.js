// One component's pictures, and the controls that stage changes to it.

import { action } from "./alerts.js";
import { $, element } from "./dom.js";
import { colourOf, onState, propose, staged } from "./store.js";

const HOLDS = ["present", "absent", "indefinite"];
const refreshers = new WeakMap(); // From a control to what sets it from the state.

function control(node, refresh) {
  refreshers.set(node, refresh);
  refresh();
  return node;
}

onState(() => {
  for (const node of document.querySelectorAll(".component [name]")) refreshers.get(node)?.();
});

function crops(container, strip) {
  container.style.setProperty("--strip", `url("${strip}")`);
  container.replaceChildren(...[0, 1, 2, 3].map((place) => element("span", { className: "crop", style: `--place: ${place}` })));
  return container;
}

function preview({ name, picture, crops: strip, span }) {
  const zoom = element("button", { className: "zoom", ariaLabel: `Training crops that show ${name}`, popoverTargetElement: $("enlarged") });
  zoom.onclick = () => crops($("enlarged").querySelector(".four"), strip);
  return element("div", { className: "preview" },
    picture && element("img", { className: "crop itself", src: picture, alt: `The component ${name}` }),
    strip && element("div", { className: span ? "examples ends" : "examples" }, crops(zoom, strip)));
}

function nameField({ id, name }) {
  const key = `name ${id}`;
  const field = element("input", { name: key, ariaLabel: `Name of #${id}`, autocomplete: "off" });
  field.oninput = action(() => {
    const text = field.value.trim();
    return propose(key, text && text !== name && { kind: "name", part: id, name: text });
  });
  return control(field, () => document.activeElement === field || (field.value = staged(key)?.name ?? name));
}

function banButton({ id }) {
  const key = `ban ${id}`;
  const button = element("button", { name: key, className: "editable", ariaLabel: `Ban #${id}` }, "Ban");
  button.onclick = action(() => propose(key, !staged(key) && { kind: "ban", part: id }));
  return control(button, () => (button.ariaPressed = Boolean(staged(key))));
}

export function holdField({ id, holds }, label) {
  const key = `hold ${id} ${label}`;
  const inForce = holds.find((hold) => hold.label === label)?.state ?? "free";
  const options = [
    new Option(inForce === "free" ? "Not held" : "Let go", "free"),
    ...HOLDS.map((state) => new Option(`${state === inForce ? "Held" : "Hold"} ${state}`, state)),
  ];
  const select = element("select", { name: key, ariaLabel: `Hold #${id}` }, ...options);
  select.onchange = action(() => propose(key, select.value !== inForce && { kind: "hold", part: id, label, state: select.value }));
  return control(select, () => (select.value = staged(key)?.state ?? inForce));
}

export function classMark(label) {
  return element("span", {}, element("span", { className: "swatch", style: `background: ${colourOf(label)}` }), element("bdi", {}, label));
}

export function card(part, note, field) {
  return element("div", { className: "component" },
    element("span", { className: "controls" }, element("span", { className: "badge" }, `#${part.id}`), nameField(part), banButton(part)),
    preview(part),
    note && element("small", {}, note),
    ...part.holds.map(({ label, state }) => element("span", { className: "held" }, `Held ${state} for `, classMark(label))),
    field);
}
