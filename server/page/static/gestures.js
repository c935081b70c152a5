// Turns a mouse, fingers and keys into three things that a map can do. Positions are in pixels.

const TAP_SLACK = 6; // how far a pointer may stray before it drags
const KEY_STEP = 40;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 2, "=": 2, "-": 1 / 2 };

export function listenForGestures(element, { move, zoom, tap }) {
  const pointers = new Map();
  let press = null; // where a pointer went down and on what, for as long as it may be a tap

  function pixelOf({ clientX, clientY }) {
    const { left, top } = element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  /** The middle of the pointers that are down, and how far apart the first and the last are. */
  function grip() {
    const pixels = [...pointers.values()];
    const [[x, y], [u, v]] = [pixels[0], pixels.at(-1)];
    return { middle: [(x + u) / 2, (y + v) / 2], span: Math.hypot(x - u, y - v) };
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    pointers.set(event.pointerId, pixelOf(event));
    press = pointers.size === 1 ? { pixel: pixelOf(event), target: event.target } : null;
    element.setPointerCapture(event.pointerId);
  });

  element.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [x, y] = pixelOf(event);
    if (press && Math.hypot(x - press.pixel[0], y - press.pixel[1]) < TAP_SLACK) return;
    press = null;
    const before = grip();
    pointers.set(event.pointerId, [x, y]);
    const { middle, span } = grip();
    move(before.middle[0] - middle[0], before.middle[1] - middle[1]);
    if (before.span && span) zoom(span / before.span, middle);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, (event) => {
      if (press && type === "pointerup") tap(press.pixel, press.target);
      pointers.delete(event.pointerId);
      press = null;
    });
  }

  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(2 ** (-event.deltaY / 300), pixelOf(event));
  });

  element.addEventListener("keydown", (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in ARROWS) move(...ARROWS[key].map((step) => step * KEY_STEP));
    else if (key in ZOOMS) zoom(ZOOMS[key]);
    else if (key === "Enter") tap([element.clientWidth / 2, element.clientHeight / 2], element);
    else return;
    event.preventDefault();
  });
}
