// A map without tiles: the catalogue's own places are the backdrop.
//
// A place is [latitude, longitude]. It is projected by Mercator to [x, y], in which the world is 1
// wide, and from there to pixels by the view's `centre` and `scale`.

import { listenForGestures } from "./gestures.js";
import { distance, make } from "./words.js";

const EQUATOR_KM = 40_030;
const SCALES = [250, 2e8]; // the world's width in pixels, at the least and at the most
const NEAREST_FIT_KM = 1.2;
const MARGIN = 44;
const PIN_GAP = 29;
const TRAIL = 8;
const RADIANS = Math.PI / 180;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const wrapped = (x) => x - Math.round(x); // 179° and -179° are neighbours

function projected([latitude, longitude]) {
  const y = Math.asinh(Math.tan(clamp(latitude, -85, 85) * RADIANS));
  return [longitude / 360, -y / (2 * Math.PI)];
}

function unprojected([x, y]) {
  return [Math.atan(Math.sinh(-2 * Math.PI * y)) / RADIANS, wrapped(x) * 360];
}

function kmAround(point) {
  return EQUATOR_KM * Math.cos(unprojected(point)[0] * RADIANS);
}

export class PlaceMap {
  centre = [0, 0];
  scale = SCALES[0];
  places = [];

  /** `onPoint` gets a place that was clicked, and `onPin` the index of a pin. */
  constructor(element, { onPoint, onPin }) {
    this.element = element;
    this.canvas = element.querySelector("canvas");
    this.show({});
    listenForGestures(element, {
      move: (right, down) => this.move(right, down),
      zoom: (factor, pixel) => this.zoom(factor, pixel),
      tap: (pixel, target) => {
        const index = this.pins.find((pin) => pin.element.contains(target))?.index;
        if (index === undefined) onPoint(unprojected(this.pointAt(pixel)));
        else onPin(index);
      },
    });
    new ResizeObserver(() => this.redraw()).observe(element);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  setPlaces(places) {
    this.places = places.map(projected);
  }

  /** `visited` has [latitude, longitude, visits], and `trail` the last places, the latest first. */
  show({ pins = [], visited = [], trail = [], point = null, radiusKm = 0 }) {
    this.pins = pins.flatMap(({ place, name }, index) => {
      const element = make("div", "pin", String(index + 1), make("bdi", "", name));
      return place ? [{ index, element, point: projected(place) }] : [];
    });
    this.element.querySelector("#pins").replaceChildren(...this.pins.map((pin) => pin.element));
    this.visited = visited.map((row) => ({ point: projected(row), visits: row[2] }));
    this.trail = trail.slice(0, TRAIL).map(projected);
    this.point = point && projected(point);
    this.radiusKm = radiusKm;
    this.redraw();
  }

  choose(index) {
    for (const pin of this.pins) {
      pin.element.classList.toggle("chosen", pin.index === index);
      if (pin.index === index && !this.isInView(pin.point)) this.centre = pin.point;
    }
    this.redraw();
  }

  /** Frames the list and where it was asked from, or else all places. */
  fit() {
    const asked = [...this.pins.map((pin) => pin.point), ...this.corners()];
    const points = asked.length ? asked : this.places;
    if (!points.length) return;
    const axes = [
      points.map(([x]) => points[0][0] + wrapped(x - points[0][0])),
      points.map(([, y]) => y),
    ];
    const ends = axes.map((values) => [Math.min(...values), Math.max(...values)]);
    this.centre = ends.map(([low, high]) => (low + high) / 2);
    const least = NEAREST_FIT_KM / kmAround(this.centre);
    const scales = ends.map(
      ([low, high], axis) => (this.size[axis] - 2 * MARGIN) / Math.max(high - low, least),
    );
    this.scale = clamp(Math.min(...scales), ...SCALES);
    this.redraw();
  }

  /** Where the list was asked from: the point, or else the last place. */
  get origin() {
    return this.point ?? this.trail[0];
  }

  /** Two corners of the square around the origin that holds the radius. */
  corners() {
    const radius = this.origin && this.radiusKm / kmAround(this.origin);
    return this.origin ? [-radius, radius].map((shift) => this.origin.map((at) => at + shift)) : [];
  }

  showsAllPins() {
    return this.pins.every((pin) => this.isInView(pin.point));
  }

  /** Moves the view by some pixels. */
  move(right, down) {
    const [x, y] = this.centre;
    this.centre = [wrapped(x + right / this.scale), clamp(y + down / this.scale, -0.5, 0.5)];
    this.redraw();
  }

  /** What is under `pixel`, by default the middle, stays there. */
  zoom(factor, pixel = this.size.map((length) => length / 2)) {
    const held = this.pointAt(pixel);
    this.scale = clamp(this.scale * factor, ...SCALES);
    const [x, y] = this.pixelOf(held);
    this.move(x - pixel[0], y - pixel[1]);
  }

  get size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  pixelOf([x, y], [width, height] = this.size) {
    const { centre, scale } = this;
    return [width / 2 + wrapped(x - centre[0]) * scale, height / 2 + (y - centre[1]) * scale];
  }

  pointAt(pixel) {
    return pixel.map((at, axis) => this.centre[axis] + (at - this.size[axis] / 2) / this.scale);
  }

  isInView(point) {
    return this.pixelOf(point).every((at, axis) => at > 0 && at < this.size[axis]);
  }

  redraw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const size = this.size;
    [this.canvas.width, this.canvas.height] = size.map((length) => length * devicePixelRatio);
    const pen = new Pen(this.canvas, getComputedStyle(this.element));
    const at = (point) => this.pixelOf(point, size);
    const inView = this.places.map(at).filter(([x, y]) => x > 0 && y > 0 && x < size[0] && y < size[1]);
    const spacing = Math.sqrt((size[0] * size[1]) / (inView.length + 1));
    pen.dots(inView, clamp(spacing / 9, 1.1, 2.4), "place", 0.65);
    const { origin } = this;
    if (origin && this.radiusKm) {
      const radius = (this.radiusKm / kmAround(origin)) * this.scale;
      pen.dots([at(origin)], radius, "point", 0.08);
      pen.ring(at(origin), radius, "point", 1);
    }
    pen.line(this.trail.map(at), "visited", 0.45, [4, 4]);
    for (const { point, visits } of this.visited) {
      pen.dots([at(point)], Math.min(3 + 1.5 * Math.sqrt(visits), 20), "visited", 0.4);
    }
    this.drawPins(pen, at);
    if (this.trail.length) pen.ring(at(this.trail[0]), 17, "visited", 3);
    if (this.point) {
      pen.dots([at(this.point)], 10, "paper");
      pen.dots([at(this.point)], 7.5, "point");
    }
    this.drawScale();
  }

  /** Pins that would cover each other, or the point, step aside and keep a line to their place. */
  drawPins(pen, at) {
    const taken = this.point ? [at(this.point)] : [];
    for (const { element, point } of this.pins) {
      const pixel = freePixelNear(at(point), taken);
      taken.push(pixel);
      pen.line([at(point), pixel], "listed");
      pen.dots([at(point)], 3, "listed");
      [element.style.left, element.style.top] = pixel.map((length) => `${length}px`);
    }
  }

  drawScale() {
    const kmInPixel = kmAround(this.centre) / this.scale;
    const power = 10 ** Math.floor(Math.log10(130 * kmInPixel));
    const km = power * ([5, 2].find((digit) => digit * power <= 130 * kmInPixel) ?? 1);
    const bar = this.element.querySelector("#scale");
    bar.textContent = distance(km);
    bar.style.width = `${km / kmInPixel}px`;
  }
}

/** The first pixel on a spiral from [x, y] that keeps its distance from all that are `taken`. */
function freePixelNear([x, y], taken) {
  for (let step = 0; ; step++) {
    const [radius, angle] = [6 * Math.sqrt(step), 2.4 * step];
    const pixel = [x + radius * Math.sin(angle), y - radius * Math.cos(angle)];
    if (!taken.some(([u, v]) => Math.hypot(u - pixel[0], v - pixel[1]) < PIN_GAP)) return pixel;
  }
}

/** Draws in the style sheet's colours, which are named without their dashes. */
class Pen {
  constructor(canvas, style) {
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.style = style;
  }

  begin(colour, opacity, width = 1.5, dashes = []) {
    const { context } = this;
    context.fillStyle = context.strokeStyle = this.style.getPropertyValue(`--${colour}`);
    context.globalAlpha = opacity;
    context.lineWidth = width;
    context.setLineDash(dashes);
    context.beginPath();
    return context;
  }

  dots(pixels, radius, colour, opacity = 1) {
    const context = this.begin(colour, opacity);
    for (const [x, y] of pixels) {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
    }
  }

  ring([x, y], radius, colour, width) {
    const context = this.begin(colour, 1, width);
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.stroke();
  }

  line(pixels, colour, opacity = 1, dashes = []) {
    const context = this.begin(colour, opacity, 1.5, dashes);
    for (const [x, y] of pixels) context.lineTo(x, y);
    context.stroke();
  }
}
