// The rows of the list and of the history. All data goes in as text nodes, never as HTML.

const NAME_COLUMNS = /^((venue|place|item|product|poi|business)_?)?(name|title|label)$/i;
const SHOWN_APART = ["item_id", "score", "reason", "latitude", "longitude", "distance_km", "category"];
const LONGEST = 120;
const MOST_COLUMNS = 4;
// Times come without a zone, and are shown as they are.
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
const CLOCK = new Intl.DateTimeFormat("en-GB", {
  weekday: "short",
  hour: "2-digit",
  minute: "2-digit",
  timeZone: "UTC",
});

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function distance(km) {
  if (km < 0.9995) return `${Math.round(km * 1000)} m`;
  return `${km.toLocaleString("en", { maximumFractionDigits: km < 10 ? 1 : 0 })} km`;
}

/** An item without a name goes by its category, or else by its id. */
export function nameOf(item) {
  return short(item[nameColumn(item)]);
}

export function entryOf(item, rank, onChoose) {
  const away = item.distance_km != null && `${distance(item.distance_km)} away`;
  const entry = make(
    onChoose ? "button" : "div",
    "entry",
    make("span", "rank", String(rank)),
    wordsOf(item, [away, ...otherColumns(item)]),
    make("span", "score", item.score?.toLocaleString("en", { maximumSignificantDigits: 3 })),
  );
  entry.lastChild.title = "The model's score";
  if (onChoose) {
    entry.ariaPressed = "false";
    entry.addEventListener("click", onChoose);
  }
  return make("li", "", entry);
}

export function eventOf({ time, item, behaviours, is_live: isLive }, onTime) {
  let when = null;
  if (time) {
    const lines = [DAY, CLOCK].map((format) => format.format(new Date(`${time}Z`)));
    when = make("button", "", ...lines.map((line) => make("span", "", line)));
    when.ariaLabel = `Ask just before ${lines.join(", ")}`;
    when.addEventListener("click", () => onTime(time));
  }
  const details = [behaviours.join(" + "), isLive && "live"];
  return make("li", "entry", when, wordsOf({ ...item, reason: "" }, details));
}

function wordsOf(item, more) {
  const named = nameColumn(item);
  const [category, id] = ["category", "item_id"].map((column) => column !== named && item[column]);
  const details = [category, ...more, id].filter(Boolean).map((text) => make("bdi", "", short(text)));
  return make(
    "span",
    "words",
    make("bdi", "name", nameOf(item)),
    item.reason && make("span", "reason", item.reason[0].toUpperCase() + item.reason.slice(1)),
    make("span", "detail", ...details.flatMap((detail) => [" · ", detail]).slice(1)),
  );
}

function nameColumn(item) {
  const columns = [...Object.keys(item).filter((column) => NAME_COLUMNS.test(column)), "category"];
  return columns.find((column) => item[column] != null && item[column] !== "") ?? "item_id";
}

function otherColumns(item) {
  const apart = [...SHOWN_APART, nameColumn(item)];
  const rest = Object.entries(item).filter(([column, value]) => value != null && !apart.includes(column));
  return rest.slice(0, MOST_COLUMNS).map(([column, value]) => `${column}: ${value}`);
}

function short(value) {
  const characters = [...String(value)];
  return characters.length > LONGEST ? `${characters.slice(0, LONGEST).join("")}…` : String(value);
}
