// Reads the form, asks the server, and shows the answers.

import { PlaceMap } from "./map.js";
import { counted, entryOf, eventOf, make, nameOf } from "./words.js";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const map = new PlaceMap(byId("map"), { onPoint: askFrom, onPin: (index) => choose(index, true) });

let opened = null; // the dataset that the form is set up for
let users = [];
let asking = new AbortController();

async function get(path, signal) {
  // The page's own address may hold a password, which fetch refuses.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { signal }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  const faults = (await response.json().catch(() => null))?.detail ?? [];
  const messages = faults.map((fault) => `${fault.loc.at(-1) ?? "Error"}: ${fault.msg}`);
  throw new Error(messages.join(" ") || `The server answered with ${response.status}.`);
}

/** Runs `work` in place of any that is under way, and shows its error if it has one. */
async function attempt(work) {
  asking.abort();
  const { signal } = (asking = new AbortController());
  main.ariaBusy = "true";
  let failure = "";
  try {
    await work(signal);
  } catch (error) {
    failure = error.message;
  }
  if (signal.aborted) return;
  if (failure) clearAnswers();
  byId("error").textContent = failure;
  byId("error").hidden = !failure;
  main.ariaBusy = "false";
}

async function start(signal) {
  const { datasets } = await get("v1", signal);
  byId("dataset").replaceChildren(...datasets.map(({ dataset }) => new Option(dataset)));
  await openDataset(signal);
}

async function openDataset(signal) {
  const dataset = await get(`page/${datasetInPath()}/overview`, signal);
  const { places, categories } = dataset;
  const has = { times: dataset.has_times, places: places.length, categories: categories.length };
  for (const part of document.querySelectorAll("[data-needs]")) part.hidden = !has[part.dataset.needs];
  const sizes = `${counted(dataset.user_count, "user")}, ${counted(dataset.item_count, "item")}`;
  byId("about").textContent = sizes + (dataset.simulated ? " · simulated data" : "");
  const isSample = places.length < dataset.place_count;
  byId("backdrop").textContent = isSample ? `A sample of ${counted(places.length, "place")}` : "All places";
  users = dataset.users;
  byId("users").replaceChildren(...users.map((user) => new Option("", user)));
  const options = categories.map((name) => new Option(name, name));
  byId("category").replaceChildren(new Option("Any", ""), ...options);
  byId("user").value = users[0] ?? "";
  byId("near").value = byId("within").value = "";
  setTime("");
  map.setPlaces(places);
  opened = byId("dataset").value;
  await showAnswers(signal, true);
}

function datasetInPath() {
  return encodeURIComponent(byId("dataset").value);
}

/** The form as the API's parameters. Those that are empty are left out. */
function parameters() {
  if (!byId("time").validity.valid) throw new Error("Local time: complete it, or clear it with ×.");
  return {
    user: byId("user").value.trim(),
    at: byId("now").ariaPressed === "true" ? "now" : byId("time").value,
    near: byId("near").value.trim(),
    within_km: byId("within").value,
    category: byId("category").value,
    new_only: byId("new-only").checked ? "true" : "",
    explain: "true",
  };
}

function query(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value));
}

async function showAnswers(signal, refit) {
  const asked = parameters();
  const address = `v1/${datasetInPath()}/recommendations?${query(asked)}`;
  const [answer, history] = await Promise.all([
    get(address, signal),
    get(`page/${datasetInPath()}/history?${query({ user: asked.user, at: asked.at })}`, signal),
  ]);
  byId("address").textContent = `GET /${address}`;
  showList(answer);
  showHistory(history, asked.user);
  const point = asked.near.split(/[\s,;]+/).map(Number);
  map.show({
    pins: answer.items.map((item) => ({ place: placeOf(item), name: nameOf(item) })),
    visited: history.visited,
    trail: history.recent.map((event) => placeOf(event.item)).filter(Boolean),
    point: point.length === 2 && point.every(Number.isFinite) ? point : null,
    radiusKm: Number(asked.within_km),
  });
  if (refit || !map.showsAllPins()) map.fit();
}

function placeOf({ latitude, longitude }) {
  return Number.isFinite(latitude) && Number.isFinite(longitude) ? [latitude, longitude] : null;
}

function showList({ model, items, fallback, warnings = [] }) {
  let summary = `${counted(items.length, "item")} from ${model}.`;
  if (!items.length) summary = "No item passes these filters.";
  else if (fallback) summary += " It has no history to go by, so these are the popular ones.";
  byId("summary").textContent = summary;
  byId("warnings").replaceChildren(...warnings.map((text) => make("li", "", text)));
  const entries = items.map((item, index) => {
    const isOnMap = placeOf(item) && !byId("atlas").hidden;
    return entryOf(item, index + 1, isOnMap ? () => choose(index, false) : null);
  });
  byId("list").replaceChildren(...entries);
}

function showHistory({ recent, event_count: count, later_count: later }, user) {
  const sentences = [];
  if (count) sentences.push(`${counted(count, "event")} at items that the model knows.`);
  else if (!later) sentences.push(user ? "The model knows no event of this user." : "A stranger has none.");
  if (later) sentences.push(`${counted(later, "later event")} left out.`);
  if (recent.length < count) sentences.push(`These are the last ${recent.length}.`);
  if (recent[0]?.time) sentences.push("Choose a time to see the list as of just before that event.");
  byId("history-summary").textContent = sentences.join(" ");
  byId("history").replaceChildren(...recent.map((event) => eventOf(event, askBefore)));
}

function clearAnswers() {
  for (const id of ["summary", "warnings", "list", "address", "history-summary", "history"]) {
    byId(id).replaceChildren();
  }
  map.show({});
}

/** Marks one item in the list and on the map, and brings into view whichever was not clicked. */
function choose(index, fromMap) {
  const entries = [...byId("list").querySelectorAll(".entry")];
  for (const entry of entries.filter((each) => each.ariaPressed)) {
    entry.ariaPressed = String(entry === entries[index]);
  }
  map.choose(index);
  (fromMap ? entries[index] : byId("map")).scrollIntoView({ block: "nearest" });
}

function ask(refit = true) {
  if (opened === null) attempt(start);
  else if (opened !== byId("dataset").value) attempt(openDataset);
  else attempt((signal) => showAnswers(signal, refit));
}

function askFrom(place) {
  byId("near").value = place.map((degrees) => degrees.toFixed(5)).join(", ");
  ask(false);
}

function askBefore(time) {
  // A live event is known at its own instant, so ask one second before it.
  setTime(new Date(Date.parse(`${time}Z`) - 1000).toISOString().slice(0, 19));
  byId("time").focus(); // the button that was pressed is about to leave the history
  ask();
}

function setTime(time, isNow = false) {
  byId("time").value = time;
  byId("now").ariaPressed = String(isNow);
}

const buttons = {
  another() {
    byId("user").value = users[(users.indexOf(byId("user").value) + 1) % users.length] ?? "";
    ask();
  },
  now() {
    setTime("", byId("now").ariaPressed === "false");
    ask();
  },
  "no-time"() {
    setTime("");
    ask();
  },
  "no-point"() {
    byId("near").value = "";
    ask();
  },
  "zoom-in": () => map.zoom(2),
  "zoom-out": () => map.zoom(1 / 2),
  fit: () => map.fit(),
};
for (const [id, onClick] of Object.entries(buttons)) byId(id).addEventListener("click", onClick);

byId("request").addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
byId("request").addEventListener("change", ({ target }) => {
  if (target.id === "time") byId("now").ariaPressed = "false";
  if (target.validity.valid) ask(); // a time is not, while it is being typed
});
ask();
