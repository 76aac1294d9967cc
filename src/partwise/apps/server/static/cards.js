// One component's pictures, and the controls that stage changes to it.

import { action } from "./alerts.js";
import { $, element } from "./dom.js";
import { bound, boundField } from "./fields.js";
import { colourOf, propose, staged } from "./store.js";

const HOLDS = ["present", "absent", "indefinite"];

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
    strip && element("div", { className: span ? "examples ends" : "examples" }, crops(zoom, strip), span && element("small", {}, "From low to high")));
}

// `change` says what a new name is for. Staging the same name confirms a suggested one.
function nameControls({ name, suggested }, key, called, change) {
  const field = element("input", { name: key, ariaLabel: `Name of ${called}`, autocomplete: "off" });
  boundField(field, () => staged(key)?.name ?? name, () => {
    const text = field.value.trim();
    return propose(key, text && text !== name && { ...change, name: text });
  });
  if (!suggested) return [field];
  const confirm = element("button", { name: `confirm ${key}`, ariaLabel: `Confirm the name of ${called}` }, "Confirm");
  confirm.onclick = action(() => propose(key, !staged(key) && { ...change, name }));
  return [field, bound(confirm, () => (confirm.ariaPressed = Boolean(staged(key))))];
}

const suggestion = ({ suggested }) => suggested && element("small", {}, "A model suggested this name.");

function banButton({ id }) {
  const key = `ban ${id}`;
  const button = element("button", { name: key, className: "editable", ariaLabel: `Ban #${id}` }, "Ban");
  button.onclick = action(() => propose(key, !staged(key) && { kind: "ban", part: id }));
  return bound(button, () => (button.ariaPressed = Boolean(staged(key))));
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
  return bound(select, () => (select.value = staged(key)?.state ?? inForce));
}

export function classMark(label) {
  return element("span", {}, element("span", { className: "swatch", style: `background: ${colourOf(label)}` }), element("bdi", {}, label));
}

// A shared part, shown by the first crop of some classes' looks.
export function sharedCard(shared, looks) {
  const firsts = looks.filter((look) => look.crops).slice(0, 4);
  const crop = ({ name, crops: strip }) => element("span", { className: "crop", title: name, style: `--strip: url("${strip}"); --place: 0` });
  return element("div", { className: "component" },
    element("span", { className: "controls" },
      ...nameControls(shared, `name_shared ${shared.name}`, shared.name, { kind: "name_shared", shared: shared.name })),
    element("div", { className: "preview" }, element("div", { className: "examples across" }, ...firsts.map(crop))),
    suggestion(shared));
}

export function card(part, note, field) {
  return element("div", { className: "component" },
    element("span", { className: "controls" }, element("span", { className: "badge" }, `#${part.id}`),
      ...nameControls(part, `name ${part.id}`, `#${part.id}`, { kind: "name", part: part.id }), banButton(part)),
    preview(part),
    suggestion(part),
    note && element("small", {}, note),
    ...part.holds.map(({ label, state }) => element("span", { className: "held" }, `Held ${state} for `, classMark(label))),
    field);
}
