// Plays, pauses and scrubs through a race that the browser already has.

import { $, drawInSpace, drawNumbers, drawPaths, element, frameOf, graph } from "./drawing.mjs";

const PLAYING_TIME = 8000; // ms for a whole race
const scrubber = element("input", [], { type: "range", id: "step", min: 0, value: 0 });
const calm = matchMedia("(prefers-reduced-motion: reduce)");

let race, basins, onMove, drawn, lastTime, requested;
let turning = false,
  version = 0;
export let step = 0,
  playing = false;

const toggle = () => go(!playing && step >= race.steps ? 0 : step, !playing);
export const replay = () => (calm.matches ? go(race.steps) : go(0, true));

export function show(newRace, newBasins) {
  [race, basins] = [newRace, newBasins];
  scrubber.max = race.steps;
  version++;
  wake();
}

export function go(to, play = false) {
  step = Math.max(0, Math.min(race.steps, to));
  [playing, lastTime] = [play, null];
  $("play").textContent = play ? "Pause" : "Play";
  onMove();
  wake();
}

function wake() {
  requested ??= requestAnimationFrame(frame);
}

function frame(time) {
  requested = null;
  if (!race) return;
  if (playing) {
    const elapsed = Math.min(250, time - (lastTime ?? time));
    step += (elapsed * Math.max(race.steps, 30)) / PLAYING_TIME;
    lastTime = time;
    if (step < race.steps) wake();
    else go(race.steps);
  }
  const k = Math.floor(step);
  const frames = [frameOf("terrain"), frameOf("progress"), graph("terrain")?.data?.length];
  const now = JSON.stringify([version, k, turning, frames]);
  if (now === drawn) return;
  drawn = now;
  drawPaths(race, k, basins);
  if (!turning) drawInSpace(race, k); // Redrawing would end a drag.
  drawNumbers(race, k);
  scrubber.value = k;
  $("count").textContent = `${k} / ${race.steps}`;
  $("page").dataset.drawn = version;
}

function pressed(event) {
  // The player's own controls each pass on the keys that they have no use for.
  const passes = event.target.id === (event.key === " " ? "step" : "play");
  if (!race || event.altKey || (event.target.closest("input, select, button") && !passes)) return;
  const stride = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (stride) go(Math.floor(step) + stride);
  else if (event.key === " ") toggle();
  else return;
  event.preventDefault();
}

// `moved` is called whenever the user, or the end of the race, sets the step.
export function connect(moved) {
  onMove = moved;
  $("scrubber").append(scrubber);
  scrubber.oninput = () => race && go(+scrubber.value);
  $("play").onclick = () => race && toggle();
  addEventListener("keydown", pressed);
  const [terrain, progress] = document.querySelectorAll("figure");
  // Plotly draws its axes in its own time, and the paths have to follow them.
  const watcher = new MutationObserver(wake);
  for (const figure of [terrain, progress])
    watcher.observe(figure, { subtree: true, childList: true, attributes: true });
  terrain.addEventListener("pointerdown", () => (turning = true), true);
  addEventListener("pointerup", () => setTimeout(() => wake((turning = false))));
}
