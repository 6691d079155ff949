// Sends each edit to the server, and keeps the controls and the URL in step with its answers.

import { $, element, frameOf } from "./drawing.mjs";
import * as player from "./player.mjs";

const TYPING_PAUSE = 400; // ms
const LONGEST_EDIT = 20000; // past every limit that has a message, and short of the server's own
const HINTS = {
  map: "Click the picture to set the start. Drag to zoom.",
  surface: "Drag to turn the surface. Scroll to zoom.",
  basins: "Running a grid of starts…",
  silence: "No answer yet. If talweg explore has stopped, start it again and reload.",
};

const { step: linkedStep, ...linked } = Object.fromEntries(new URLSearchParams(location.search));
const edits = new Map(); // One is sent at a time, so a drag can't queue up stale work.
const refused = new Set(); // the controls that hold a bad value
const timers = {};
let race, basins, asked, askedBasins, source, typed;
let serial = 0;

const setProps = (id, props) => dash_clientside.set_props(id, props);
const send = (id, data) => setProps(id, { data: { ...data, serial: ++serial } });
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const columns = (texts) => texts.map((text) => new Float64Array(bytes(text).buffer));

function after(name, delay, action) {
  clearTimeout(timers[name]);
  timers[name] = action && setTimeout(action, delay);
}

function hint(news) {
  const mode = race?.values.view ?? "map";
  $("hint").textContent = news ?? (mode === "basins" && basins ? basins.caption : HINTS[mode]);
}

function complain(id, text = "", place = null) {
  const [before, [wrong = " ", ...rest]] = place ?? ["", ""];
  const excerpt = [before.slice(-40), element("mark", [wrong]), rest.slice(0, 20).join("")];
  $(id).replaceChildren(...(place ? [element("code", excerpt)] : []), ...(text ? [text] : []));
  if (id === "mistake") $("f").ariaInvalid = Boolean(text);
}

function edit(key, value) {
  edits.set(key, value.slice(0, LONGEST_EDIT));
  ask();
}

function ask(query = race?.query) {
  if (asked || !query || (race && !edits.size)) return;
  const [change] = race ? edits : [];
  asked = { key: change?.[0] };
  edits.delete(asked.key);
  $("page").ariaBusy = true;
  after("silence", 8000, () => hint(HINTS.silence));
  send("ask", { query, edit: change, has: race?.has ?? {} });
}

function answered(reply) {
  if (!reply) return begin();
  if (reply.refused) return complain("problem", reply.refused);
  const { key } = asked;
  asked = $("page").ariaBusy = null;
  after("silence");
  if (!race && reply.error) {
    complain("problem", `This link can't be shown: ${reply.error}`, reply.place);
    return ask({});
  }
  if (key) complain("problem");
  if (key) complain(key === "f" ? "mistake" : "problem", reply.error, reply.place);
  if (!reply.error) accept(reply, key);
  else if (key === "m") setProps("m", { value: race.values.m });
  else if (key !== "f") refused.add(key);
  ask();
}

// A run that hasn't changed comes without its numbers.
function unpacked({ numbers, ...run }) {
  if (!numbers) return { ...race.runs.find(({ name }) => name === run.name), ...run };
  const { state, ...rest } = numbers;
  for (const [name, texts] of Object.entries(rest)) run[name] = columns(texts);
  const entries = state.map(([name, texts]) => [name, columns(texts)]);
  return { ...run, state: entries, last: run.f[0].length - 1 };
}

function accept(reply, key) {
  const before = race;
  race = { ...reply, runs: reply.runs.map(unpacked) };
  for (const [id, value] of Object.entries(race.values)) {
    const control = $(id),
      own = control?.closest("[data-key]").dataset.key;
    const inHand = edits.has(own) || (own === key && control === source);
    const same = !refused.has(own) && String(before?.values[id]) === String(value);
    if (!control || inHand || same) continue;
    if (control.tagName === "SELECT") control.value = value;
    else setProps(id, { value });
  }
  refused.clear();
  $("page").dataset.view = race.values.view;
  present();
  if (!before && /^\d+$/.test(linkedStep)) player.go(+linkedStep);
  else if (!before || ["f", "start", "click", "steps"].includes(key)) player.replay();
  link();
}

// The basin map may need a compiler, so it is asked for apart and never holds up the race.
function present() {
  const wanted = race.values.view === "basins";
  if (basins?.of !== race.basins) basins = null;
  if (wanted && !basins && !askedBasins) {
    askedBasins = race.basins;
    send("ask-basins", { query: race.query });
  }
  player.show(race, wanted && basins?.image ? basins : null);
  hint();
}

function basinsAnswered(reply) {
  if (!reply) return;
  basins = { caption: reply.error, ...reply, of: askedBasins };
  askedBasins = null;
  if (reply.pixels) {
    const pixels = new ImageData(new Uint8ClampedArray(bytes(reply.pixels)), reply.width);
    basins.image = new OffscreenCanvas(pixels.width, pixels.height);
    basins.image.getContext("2d").putImageData(pixels, 0, 0);
  }
  present();
}

function address() {
  const query = new URLSearchParams(race.query);
  if (!player.playing) query.set("step", Math.floor(player.step));
  return `${location.origin}/?${String(query).replaceAll("%2C", ",")}`;
}

// Browsers limit how often the address may change.
const link = () => after("link", 150, () => history.replaceState(null, "", address()));

function enterFormula() {
  if (typed !== undefined) edit("f", typed);
  typed = undefined;
}

function changed({ type, target }) {
  const holder = target.closest("[data-key]"),
    slider = target.closest("[data-stops]");
  if (!holder) return;
  const { key } = holder.dataset;
  source = target;
  if (slider) {
    if (type === "input") edit(key, JSON.parse(slider.dataset.stops)[target.value]);
  } else if (target.id === "f") {
    if (type === "input") typed = target.value;
    after("typing", type === "input" ? TYPING_PAUSE : 0, enterFormula);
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
    hint(copy ? `${target.textContent} copied.` : "Preparing the file…");
    after("hint", 2000, hint);
  }
}

function begin() {
  if (!$("scrubber")) return requestAnimationFrame(begin);
  player.connect(link);
  // The rows are remade at every step, too soon for a whole click.
  $("numbers").onpointerdown = ({ target }) => {
    const { method } = target.closest("tr")?.dataset ?? {};
    source = null;
    if (method) edit("chosen", method);
  };
  const listeners = { input: changed, change: changed, click: clicked };
  for (const [type, listener] of Object.entries(listeners)) addEventListener(type, listener, true);
  setTimeout(() => ask(linked));
}

function dragged(change) {
  const eye = change?.["scene.camera"]?.eye;
  if (eye) return edit("eye", [eye.x, eye.y, eye.z].map((value) => value.toFixed(2)).join());
  if (!Object.keys(change ?? {}).some((name) => name.includes("axis.range"))) return;
  const { xs, ys } = frameOf("terrain"),
    sides = [xs, ys].slice(0, race.variables.length);
  edit(
    "window",
    sides
      .flat()
      .map((value) => +value.toPrecision(10))
      .join(),
  );
}

function pointed(click) {
  const { x, y } = click?.points[0] ?? {};
  if (click && race.values.view !== "surface") edit("click", `${x},${y}`);
  // Or the same point couldn't be clicked again.
  if (click) setProps("terrain", { clickData: null });
}

const talweg = { answered, basinsAnswered, dragged, pointed };
window.dash_clientside = { ...window.dash_clientside, talweg };
