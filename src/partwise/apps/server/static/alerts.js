// Telling the user what went wrong, and asking before anything is lost.

import { $, say } from "./dom.js";

export const report = (error) => say($("problem"), error.message);

// Wraps the handler of something that the user does, so that whatever goes wrong is shown.
export const action = (handler) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  if ((event?.submitter ?? event?.currentTarget)?.ariaDisabled === "true") return;
  say($("problem"), "");
  try {
    await handler(event);
  } catch (error) {
    report(error);
  }
};

// The input is emptied, or choosing the same file again would do nothing.
export function onFiles(input, handler) {
  input.onchange = action(() => {
    const files = [...input.files];
    input.value = "";
    return handler(files);
  });
}

export function ask(question, yes) {
  const dialog = $("question");
  dialog.querySelector("p").textContent = question;
  $("confirm").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
