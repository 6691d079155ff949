// Sends each edit to the server, and keeps the controls and the URL in step with its answers.

import { $, element, frameOf } from "./drawing.mjs";
import * as player from "./player.mjs";

const TYPING_PAUSE = 400; // ms
const LONGEST_EDIT = 20000; // past every limit that has a message, and short of the server's own
const HINTS = {
  map: "Click the picture to set the start. Drag to zoom.",
  surface: "Drag to turn the surface. Scroll to zoom.",
  basins: "Running a grid of starts. The first map takes a few seconds…",
  silence: "No answer yet. If talweg explore has stopped, start it again and reload.",
};

const NEW_RACE = ["f", "start", "click"]; // edits that the Back button undoes

const edits = new Map(); // One is sent at a time, so a drag can't queue up stale work.
const refused = new Set(); // the controls that hold a bad value
const timers = {};
const whenSettled = [];
let race, basins, asked, askedBasins, source, typed, onFile, isNewEntry;
let serial = 0,
  files = Promise.resolve();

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
  if (!race && !asked) return;
  edits.set(key, value.slice(0, LONGEST_EDIT));
  ask();
}

function openLink(search = location.search) {
  // In a link written by hand, + is a plus. A program that means a space has %2B for pluses.
  const encoded = /%2B/i.test(search) ? search : search.replaceAll("+", "%2B");
  after("link");
  source = typed = undefined;
  edits.clear();
  edits.set("link", Object.fromEntries(new URLSearchParams(encoded)));
  ask();
}

function ask() {
  if (asked) return;
  if (!edits.size) return whenSettled.splice(0).forEach((resume) => resume());
  const [[key, value]] = edits;
  edits.delete(key);
  const { step, ...link } = key === "link" ? value : {};
  asked = { key, link, step };
  $("page").ariaBusy = true;
  after("silence", 8000, () => hint(HINTS.silence));
  const wish = key === "link" ? { link } : { query: race.query, edit: [key, value] };
  send("ask-race", { ...wish, has: race?.has ?? {} });
}

// Waits until the race is the one that the controls describe.
function settled() {
  return new Promise((resume) => {
    whenSettled.push(resume);
    enterFormula();
    ask();
  });
}

function answered(reply) {
  if (!reply) return begin();
  const { key, link, step } = asked,
    before = race;
  asked = $("page").ariaBusy = null;
  after("silence");
  if (before || reply.leftOut) complain("problem", reply.leftOut);
  if (key === "f" || key === "link") complain("mistake");
  if (reply.error) {
    refuse(reply, key);
    if (!race && Object.keys(link).length) return openLink("");
  } else {
    accept(reply, key);
    if (key === "link") isNewEntry = false;
    else isNewEntry ||= NEW_RACE.includes(key) && query(before) !== query(race);
    if (/^\d+$/.test(step)) player.go(+step);
    else if ([...NEW_RACE, "steps", "link"].includes(key)) player.replay();
    updateAddress();
    // A link's bad formula goes into the box, where its mistake is marked and can be mended.
    if ("f" in link && link.f !== race.query.f) {
      setProps("f", { value: link.f });
      edit("f", link.f);
    }
  }
  ask();
}

function refuse({ error, place }, key) {
  complain(key === "f" ? "mistake" : "problem", error, place);
  if (key === "m") setProps("m", { value: race.values.m });
  else refused.add(key);
  if (key === "f") $("built-in").value = ""; // So that the same one can be picked again.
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
    // A formula with a mistake stays in its box while the other controls are used.
    const unfinished = own === "f" && (typed !== undefined || $("mistake").hasChildNodes());
    const inHand = unfinished || edits.has(own) || (own === key && control === source);
    const same = !refused.has(own) && String(before?.values[id]) === String(value);
    if (!control || inHand || same) continue;
    if (control.tagName === "SELECT") control.value = value;
    else setProps(id, { value });
  }
  refused.clear();
  if ($("mistake").hasChildNodes()) refused.add("f");
  $("page").dataset.view = race.values.view;
  present();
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

const query = (of) => String(new URLSearchParams(of.query));

function address() {
  const text = query(race) + (player.playing ? "" : `&step=${Math.floor(player.step)}`);
  return `${location.origin}/?${text.replaceAll("%2C", ",").replaceAll("+", "%20")}`;
}

// Browsers limit how often the address may change.
function updateAddress() {
  after("link", 150, () => {
    if (asked?.key === "link") return; // The user has gone back, and the race is yet to follow.
    history[isNewEntry ? "pushState" : "replaceState"](null, "", address());
    isNewEntry = false;
  });
}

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

function clicked({ target }) {
  const button = target.closest("button"),
    { key, value, download, copy } = button?.dataset ?? {};
  if (!race) return;
  if (key) {
    source = null;
    edit(key, value);
  }
  // One at a time, since Dash drops a reply that a newer request has overtaken.
  if (download) files = files.then(settled).then(() => fetchFile(download));
  if (copy) copyText(copy, button.textContent);
}

async function fetchFile(suffix) {
  hint("Preparing the file…");
  send("ask-file", { query: race.query, suffix });
  const { error } = await new Promise((resume) => (onFile = resume));
  if (error) complain("problem", error);
  hint();
}

const fileAnswered = (reply) => void (reply && onFile(reply));

async function copyText(kind, label) {
  // The clipboard is open only during the click, so it gets a promise of the text.
  const text = settled().then(() => new Blob([race[kind] ?? address()], { type: "text/plain" }));
  await navigator.clipboard.write([new ClipboardItem({ "text/plain": text })]);
  hint(`${label} copied.`);
  after("hint", 2000, hint);
}

function begin() {
  if (!$("scrubber")) return requestAnimationFrame(begin);
  player.connect(updateAddress);
  // The rows are remade at every step, too soon for a whole click.
  $("numbers").onpointerdown = ({ target }) => {
    const { method } = target.closest("tr")?.dataset ?? {};
    source = null;
    if (method) edit("chosen", method);
  };
  const listeners = { input: changed, change: changed, click: clicked, popstate: () => openLink() };
  for (const [type, listener] of Object.entries(listeners)) addEventListener(type, listener, true);
  setTimeout(openLink);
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

const talweg = { answered, basinsAnswered, fileAnswered, dragged, pointed };
window.dash_clientside = { ...window.dash_clientside, talweg };
