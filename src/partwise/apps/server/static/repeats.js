// A double click, a double tap or a key that is held down counts once. By the second time, another
// image, change or dialog may lie under the pointer, so this is decided for the whole page.

const DOUBLE_TAP = { ms: 350, pixels: 30 };
let previous;

// Some touch screens' browsers don't count taps in `detail`.
function isSecondTap(click) {
  const [first, isTap] = [previous, click.pointerType === "touch"];
  previous = isTap ? click : undefined;
  if (!isTap || !first || click.timeStamp === first.timeStamp) return false; // A label passes its click on.
  const distance = Math.hypot(click.clientX - first.clientX, click.clientY - first.clientY);
  return click.timeStamp - first.timeStamp < DOUBLE_TAP.ms && distance < DOUBLE_TAP.pixels;
}

function ignore(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

addEventListener("click", (click) => {
  if ((isSecondTap(click) || click.detail > 1) && !click.target.closest(".repeats")) ignore(click);
}, { capture: true });

addEventListener("keydown", (press) => {
  if (press.repeat && press.key === "Enter") ignore(press);
}, { capture: true });
