// The open tab is in the address, so that a reload comes back to it.

const tabs = [...document.querySelectorAll("[data-tab]")];
const listeners = [];
export const onTab = (listener) => listeners.push(listener);
export const openTab = () => tabs.find((tab) => tab.ariaSelected === "true")?.dataset.tab;

export function showTab(wanted) {
  const name = tabs.some((tab) => tab.dataset.tab === wanted) ? wanted : "image";
  for (const tab of tabs) tab.ariaSelected = tab.dataset.tab === name;
  for (const panel of document.querySelectorAll("[data-panel]")) panel.hidden = panel.dataset.panel !== name;
  history.replaceState(null, "", `#tab=${name}`);
  for (const listener of listeners) listener(name);
}

for (const tab of tabs) tab.onclick = () => showTab(tab.dataset.tab);
