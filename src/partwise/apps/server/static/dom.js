// Users' text reaches the page only as text nodes. The server renders and escapes explanations.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// The server's HTML, without its copy of the styles that this page has already.
export function rendered(html) {
  return new DOMParser().parseFromString(html, "text/html").querySelector(".partwise");
}

export function say(node, text) {
  if (node.textContent !== (text ?? "")) node.textContent = text;
  node.hidden = !text;
}

// Not `disabled`, with which a button would drop the focus.
export function allow(button, isAllowed) {
  button.ariaDisabled = !isAllowed;
}

// Focus stays with the control of the same `name`, or goes to its neighbour or the `fallback`.
export function redraw(container, children, fallback) {
  const controls = () => [...container.querySelectorAll("[name]")];
  const active = document.activeElement;
  const place = controls().indexOf(active);
  container.replaceChildren(...children);
  if (place < 0) return;
  const now = controls();
  const same = now.find(({ name }) => name === active.name);
  (same ?? now[Math.min(place, now.length - 1)] ?? fallback)?.focus({ preventScroll: true });
  if (same?.type === "text") same.setSelectionRange(active.selectionStart, active.selectionEnd);
}

// Replace the options, and keep the selected value if it is still among them.
export function offer(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options);
  select.selectedIndex = Math.max(0, options.findIndex(({ value }) => value === chosen));
}

export function showPicture(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Responses may arrive out of order. Each call of `turns()`'s result starts a request, and returns
// a function that says whether that request is still the latest.
export function turns() {
  let latest = 0;
  return () => {
    const turn = ++latest;
    return () => turn === latest;
  };
}
