// Controls that show the server's state, which another tab may change at any time.

import { action } from "./alerts.js";
import { onState } from "./store.js";

const refreshers = new WeakMap();

onState(() => {
  for (const node of document.querySelectorAll("[data-bound]")) refreshers.get(node)();
});

// `refresh` sets the control from the state.
export function bound(node, refresh) {
  refreshers.set(node, refresh);
  node.dataset.bound = "";
  refresh();
  return node;
}

// A field keeps what is being typed in it until someone else changes its value. Having the focus
// isn't enough: a field has that in a tab that nobody looks at, too.
export function boundField(field, read, write) {
  let known;
  let unanswered = 0;
  const refresh = () => {
    const isChanged = known !== (known = String(read()));
    if (!unanswered && (isChanged || document.activeElement !== field)) field.value = known;
  };
  field.oninput = action(() => {
    unanswered++;
    return write().finally(() => unanswered--);
  });
  field.onblur = () => unanswered || (field.value = known);
  return bound(field, refresh);
}
