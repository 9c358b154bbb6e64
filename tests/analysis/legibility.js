// Measures every visible text of a page: its size on the screen, its contrast, and whether it is cut off.
() => {
  document.querySelectorAll("details").forEach((each) => (each.open = true));
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const known = new Map();
  const rgba = (colour) => {
    if (!known.has(colour)) {
      canvas.clearRect(0, 0, 1, 1);
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
      known.set(colour, [...canvas.getImageData(0, 0, 1, 1).data].map((part) => part / 255));
    }
    return known.get(colour);
  };
  const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
  const behind = (element) => {
    const colour = rgba(getComputedStyle(element).backgroundColor);
    return colour[3] ? luminance(colour) : behind(element.parentElement);
  };

  const found = { texts: 0, leastPixels: Infinity, leastContrast: Infinity, cutOff: [], overlapping: [] };
  for (const element of document.querySelectorAll("body *")) {
    const box = element.getBoundingClientRect();
    if (element.matches(".scroll") && element.scrollWidth > element.clientWidth) found.cutOff.push(element.innerText);
    if (!box.width || ![...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim())) continue;
    found.texts++;
    const card = (element.closest("section") ?? document.body).getBoundingClientRect();
    if (box.left < card.left || box.right > Math.min(card.right, innerWidth)) found.cutOff.push(element.textContent);
    const isDrawn = element instanceof SVGElement;
    for (const style of [getComputedStyle(element), getComputedStyle(element, "::before")]) {
      const shades = [luminance(rgba(isDrawn ? style.fill : style.color)) + 0.05, behind(element) + 0.05];
      found.leastContrast = Math.min(found.leastContrast, Math.max(...shades) / Math.min(...shades));
      found.leastPixels = Math.min(found.leastPixels, parseFloat(style.fontSize) * (isDrawn ? element.getScreenCTM().a : 1));
    }
  }
  for (const plot of document.querySelectorAll(".plot")) {
    const boxes = [...plot.querySelectorAll("[text-anchor=middle]")].map((label) => label.getBoundingClientRect());
    const shown = boxes.filter((box) => box.width);
    if (shown.some((box, place) => place && box.left < shown[place - 1].right)) found.overlapping.push(plot.textContent);
  }
  return { ...found, isDark: behind(document.body) < 0.1 };
}
