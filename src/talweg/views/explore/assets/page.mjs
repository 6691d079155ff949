// Sends each edit to the server, keeps the URL and the controls in step, and plays the race.

import { $, drawInSpace, drawNumbers, drawPaths, element, frameOf, graph } from "./drawing.mjs";

const PLAYING_TIME = 8000; // ms for a whole race
const TYPING_PAUSE = 400;
const HINTS = {
  map: "Click to set the start. Drag to zoom.",
  surface: "Drag to turn the surface. Scroll to zoom.",
  basins: "Running a grid of starts…",
};

const { step: linkedStep, ...linked } = Object.fromEntries(new URLSearchParams(location.search));
const scrubber = element("input", [], { type: "range", id: "step", min: 0, value: 0 });
const edits = new Map(); // One is sent at a time, so a drag can't queue up stale work.
let race, basins, source, asked, askedBasins, drawn, typing, linking;
let serial = 0, step = 0, playing = false, turning = false, lastTime = 0;

const setProps = (id, props) => dash_clientside.set_props(id, props);
const send = (id, data) => setProps(id, { data: { ...data, serial: ++serial } });
const bytes = (text) => Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const columns = (texts) => texts.map((text) => new Float64Array(bytes(text).buffer));

function edit(key, value) {
  edits.set(key, value);
  ask();
}

function ask(query = race?.query) {
  if (asked || !query || (race && !edits.size)) return;
  const [change] = race ? edits : [];
  asked = { key: change?.[0], since: performance.now() };
  edits.delete(asked.key);
  send("ask", { query, edit: change, has: race?.has ?? {} });
}

function complain(text = "", place = null, id = "problem") {
  const [before, [wrong = " ", ...after]] = place ?? ["", ""];
  const excerpt = [before.slice(-40), element("mark", [wrong]), after.slice(0, 20).join("")];
  const sentence = text && `${text[0] === "f" ? "f" : text[0].toUpperCase()}${text.slice(1)}.`;
  $(id).replaceChildren(...(place ? [element("code", excerpt)] : []), ...(text ? [sentence] : []));
  if (id === "mistake") $("f").ariaInvalid = Boolean(text);
}

function answer(reply) {
  if (!reply) return begin();
  if (reply.refused) return complain(reply.refused);
  const { key } = asked, opening = !race;
  asked = null;
  if (key || reply.error) {
    complain(reply.error, reply.place, key === "f" || reply.place ? "mistake" : "problem");
  }
  if (!reply.error) accept(reply, key);
  else if (key === "m") setProps("m", { value: race.values.m });
  // A link that can't be read leaves its message over the example.
  ask(opening && reply.error ? {} : undefined);
}

function accept(reply, key) {
  const before = race;
  const runs = reply.runs.map((run) => {
    const keys = ["x", "f", "gradient", "rate", "move"];
    const read = Object.fromEntries(keys.map((name) => [name, columns(run[name])]));
    const state = run.state.map(([name, texts]) => [name, columns(texts)]);
    return { ...run, ...read, state, last: read.f[0].length - 1 };
  });
  race = { ...reply, runs };
  for (const [id, value] of Object.entries(race.values)) {
    const control = $(id), own = control?.closest("[data-key]").dataset.key;
    const inHand = edits.has(own) || (own === key && control === source);
    if (!control || inHand || String(before?.values[id]) === String(value)) continue;
    if (control.tagName === "SELECT") control.value = value;
    else setProps(id, { value });
  }
  $("page").dataset.view = race.values.view;
  scrubber.max = race.steps;
  if (!before && /^\d+$/.test(linkedStep)) go(+linkedStep);
  else if (!before || ["f", "start", "click", "steps"].includes(key)) replay();
  link();
  askBasins();
}

function askBasins() {
  if (basins?.of !== race.basins) basins = null;
  if (race.values.view !== "basins" || basins || askedBasins) return;
  askedBasins = race.basins;
  send("ask-basins", { query: race.query });
}

function basinsArrived(reply) {
  if (!reply) return;
  basins = { ...reply, of: askedBasins };
  askedBasins = drawn = null;
  if (reply.error) complain(reply.error);
  else {
    const pixels = new ImageData(new Uint8ClampedArray(bytes(reply.pixels)), reply.width);
    basins.image = new OffscreenCanvas(pixels.width, pixels.height);
    basins.image.getContext("2d").putImageData(pixels, 0, 0);
  }
  askBasins();
}

function address() {
  const query = new URLSearchParams({ ...race.query, ...(playing ? {} : { step: Math.floor(step) }) });
  return `${location.origin}/?${String(query).replaceAll("%2C", ",")}`;
}

function link() {
  clearTimeout(linking); // Browsers limit how often the address may change.
  linking = setTimeout(() => history.replaceState(null, "", address()), 150);
}

function go(to, play = false) {
  step = Math.max(0, Math.min(race.steps, to));
  playing = play;
  $("play").textContent = play ? "Pause" : "Play";
  link();
}

const calm = matchMedia("(prefers-reduced-motion: reduce)");
const replay = () => (calm.matches ? go(race.steps - 1) : go(0, true));
const toggle = () => go(!playing && step >= race.steps - 1 ? 0 : step, !playing);

function frame(time) {
  requestAnimationFrame(frame);
  const elapsed = Math.min(100, time - lastTime);
  lastTime = time;
  $("page").classList.toggle("busy", Boolean(asked) && time - asked.since > 300);
  if (!race) return;
  if (playing) step += (elapsed * Math.max(race.steps, 30)) / PLAYING_TIME;
  // It rests before the last point, which has no gradient or move to show.
  if (playing && step >= race.steps - 1) go(Math.max(1, race.steps - 1));
  const k = Math.floor(step), mode = race.values.view;
  const frames = [frameOf("terrain"), frameOf("progress"), graph("terrain")?.data?.length];
  const now = JSON.stringify([race.serial, k, turning, frames]);
  if (now === drawn) return;
  drawn = now;
  const map = mode === "basins" && basins?.image ? basins : null;
  drawPaths(race, k, map);
  if (mode === "surface" && !turning) drawInSpace(race, k); // Redrawing would end a drag.
  drawNumbers(race, k);
  scrubber.value = k;
  $("count").textContent = `${k} / ${race.steps}`;
  const hint = map?.caption ?? HINTS[mode];
  if ($("hint").textContent !== hint) $("hint").textContent = hint;
  $("page").dataset.drawn = race.serial;
}

function changed({ type, target }) {
  const holder = target.closest("[data-key]"), stops = target.closest("[data-stops]");
  if (!holder || target.tagName === "BUTTON") return;
  const { key } = holder.dataset;
  source = target;
  if (stops) {
    if (type === "input") edit(key, JSON.parse(stops.dataset.stops)[target.value]);
  } else if (target.id === "f") {
    clearTimeout(typing);
    const text = target.value, known = () => text === race?.values.f && !$("mistake").textContent && !asked;
    typing = setTimeout(() => known() || edit(key, text), type === "input" ? TYPING_PAUSE : 0);
  } else if (type === "change") {
    const ticked = [...holder.querySelectorAll("input:checked")].map((box) => box.value);
    edit(key, target.type === "checkbox" ? ticked.join() : target.value);
  }
}

async function clicked({ target }) {
  const { key, value, download, copy } = target.closest("button")?.dataset ?? {};
  if (!race) return;
  if (key) {
    source = null;
    edit(key, value);
  }
  if (download) send("ask-file", { query: race.query, suffix: download });
  if (copy) await navigator.clipboard.writeText(race[copy] ?? address());
  if (copy || download) {
    $("hint").textContent = copy ? `${target.textContent} copied.` : "Preparing the file…";
    target.animate({ background: ["#9fd6c0", "white"] }, 900);
  }
}

function pressed(event) {
  if (!race || event.target.closest("input, select, button") || event.altKey) return;
  const stride = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (stride) go(Math.floor(step) + stride);
  else if (event.key === " ") toggle();
  else return;
  event.preventDefault();
}

function begin() {
  if (!$("scrubber")) return requestAnimationFrame(begin);
  $("scrubber").append(scrubber);
  scrubber.oninput = () => race && go(+scrubber.value);
  $("play").onclick = () => race && toggle();
  $("numbers").onpointerdown = ({ target }) => {
    const { method } = target.closest("tr")?.dataset ?? {};
    if (method) edit("chosen", method);
  };
  $("terrain-paths").parentNode.addEventListener("pointerdown", () => (turning = true));
  const heard = { input: changed, change: changed, click: clicked, keydown: pressed };
  for (const [type, listener] of Object.entries(heard)) addEventListener(type, listener, true);
  addEventListener("pointerup", () => setTimeout(() => (turning = false)));
  requestAnimationFrame(frame);
  setTimeout(() => ask(linked));
}

function moved(change) {
  const eye = change?.["scene.camera"]?.eye;
  if (eye) return edit("eye", [eye.x, eye.y, eye.z].map((value) => value.toFixed(2)).join());
  if (!Object.keys(change ?? {}).some((name) => name.includes("axis.range"))) return;
  const { xs, ys } = frameOf("terrain");
  edit("window", [xs, ys].slice(0, race.variables.length).flat().map((v) => +v.toPrecision(8)).join());
}

function terrain(click) {
  if (click && race.values.view !== "surface") edit("click", `${click.points[0].x},${click.points[0].y}`);
}

const listeners = { answer, basins: basinsArrived, terrain, moved };
window.dash_clientside = { ...window.dash_clientside, talweg: listeners };
