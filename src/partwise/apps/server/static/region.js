// The region of interest, over the user's image.

import { action } from "./alerts.js";
import { $, allow } from "./dom.js";
import { drawn, onBox } from "./drawing.js";
import { onState, send, store } from "./store.js";

function allowStrokes() {
  const [hasBox, hasRegion] = [Boolean(drawn().box), Boolean(store.state?.region)];
  for (const effect of ["only", "exclude"]) allow($(effect), hasBox);
  allow($("include"), hasBox && hasRegion);
  allow($("clear"), hasRegion);
}

onBox(allowStrokes);
onState(({ region }) => {
  $("outside").hidden = !region;
  $("outside").style.maskImage = region ? `url(${region.outside})` : "";
  const whose = region?.is_staged ? "After Apply, the model will ignore" : "The model ignores";
  $("region").textContent = region ? `${whose} the hatched area.` : "The model looks at the whole image.";
  allowStrokes();
});

for (const effect of ["only", "include", "exclude"]) {
  $(effect).onclick = action(() => send("region", { stroke: { effect, shape: $("shape").value, ...drawn() } }));
}
$("clear").onclick = action(() => send("region"));
$("shape").onchange = () => ($("box").dataset.shape = $("shape").value);
