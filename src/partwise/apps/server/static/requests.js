// Calls to the server's routes.

import { $ } from "./dom.js";

export async function call(route, body, signal) {
  const options = { method: body === undefined ? "GET" : "POST", body, headers: {}, signal };
  if ($("token").value) options.headers.Authorization = `Bearer ${$("token").value}`;
  if (body !== undefined && !(body instanceof FormData)) {
    options.body = JSON.stringify(body);
    options.headers["Content-Type"] = "application/json";
  }
  const response = await fetch(`/workbench/${route}`, options).catch(() => {
    throw new Error("That didn't reach the server. Try it again when the server is back.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const { kind, message } = answer?.error ?? { message: `The server failed (${response.status}). See the terminal in which it runs for the cause.` };
  throw Object.assign(new Error(message), { kind });
}

export function upload(route, file, ...fields) {
  const data = new FormData();
  for (const [name, value] of [["file", file], ...fields]) data.append(name, value);
  return call(route, data);
}

$("locked").onsubmit = (event) => event.preventDefault();
