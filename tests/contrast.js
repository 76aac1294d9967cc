// The texts in view whose contrast with what lies behind them is under WCAG's 4.5.
() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const known = new Map();
  const luminance = (layers) => {
    if (!known.has(layers.join())) {
      for (const colour of ["white", ...layers]) {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
      }
      const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) =>
        byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
      );
      known.set(layers.join(), 0.2126 * red + 0.7152 * green + 0.0722 * blue);
    }
    return known.get(layers.join());
  };
  const behind = (node) => (node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim());
  const isFaint = (node) => {
    const style = getComputedStyle(node);
    const plate = node.matches("rect + text") ? [getComputedStyle(node.previousElementSibling).fill] : [];
    const layers = [...behind(node), ...plate];
    const [paper, ink] = [layers, [...layers, node.matches("text") ? style.fill : style.color]].map(luminance);
    return (Math.max(paper, ink) + 0.05) / (Math.min(paper, ink) + 0.05) < 4.5;
  };
  return [...document.querySelectorAll("body *")]
    .filter((node) => hasText(node) && node.checkVisibility() && isFaint(node))
    .map((node) => node.outerHTML.slice(0, 120));
}
