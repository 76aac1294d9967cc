// The page's entry. Each module draws its own part from the store.

import { $ } from "./dom.js";
import { onModel, poll } from "./store.js";
import { showTab } from "./tabs.js";
import "./changes.js";
import "./draft.js";
import "./explaining.js";
import "./galleries.js";
import "./region.js";
import "./repeats.js";
import "./review.js";

onModel((model) => {
  const { classList } = document.querySelector(".workbench");
  classList.toggle("is-editable", model.editable);
  classList.toggle("has-sliders", model.sliding);
  classList.toggle("has-gallery", model.has_gallery);
  classList.toggle("no-parts", !model.parts.length);
  $("title").textContent = model.name + (model.is_edited ? ", edited" : "");
  $("summary").textContent = model.summary;
  $("locked").hidden = !model.needs_token;
});

showTab(location.hash.replace("#tab=", ""));
poll();
