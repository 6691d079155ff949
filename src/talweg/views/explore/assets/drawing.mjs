// Draws one step of the race: the paths over Plotly's axes, and the table of numbers.
// All text goes in as text nodes, never as HTML.

const REACH = 1e4; // How far out a path is drawn: a canvas drops a longer line, and WebGL the scene.

export const $ = (id) => document.getElementById(id);
export const graph = (id) => $(id)?.querySelector(".js-plotly-plot");

export function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The frame of a graph's axes on its canvas, or null while it has none.
export function frameOf(id) {
  const area = graph(id)?.querySelector(".nsewdrag")?.getBoundingClientRect();
  const { xaxis, yaxis } = graph(id)?.layout ?? {};
  if (!area || !xaxis?.title) return null;
  const { x, y } = $(`${id}-paths`).getBoundingClientRect();
  const box = [area.x - x, area.y - y, area.width, area.height];
  return { box, xs: xaxis.range, ys: yaxis.range, log: yaxis.type === "log" };
}

// Clears a graph's canvas, and calls `draw` with a pen and a map from data to pixels.
function onCanvas(id, draw) {
  const canvas = $(`${id}-paths`),
    frame = frameOf(id),
    pen = canvas.getContext("2d");
  const size = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.round(side * devicePixelRatio),
  );
  if (String(size) !== String([canvas.width, canvas.height])) [canvas.width, canvas.height] = size;
  pen.reset();
  if (!frame) return;
  const {
    box: [left, top, width, height],
    xs,
    ys,
    log,
  } = frame;
  const place = (x, y) => {
    const up = log ? Math.max(0, share(Math.log10(Math.max(y, 0)), ys)) : share(y, ys);
    return [left + width * share(x, xs), top + height * (1 - up)];
  };
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.rect(left, top, width, height + 5 * log);
  pen.clip();
  pen.lineJoin = "round";
  draw(pen, place, frame);
}

function dot(pen, [x, y], radius, fill, edge) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 7);
  Object.assign(pen, { fillStyle: fill, strokeStyle: edge, lineWidth: 1.5 }).fill();
  pen.stroke();
}

const share = (value, [low, high]) => (value - low) / (high - low);
const isNear = (point) => point.every((value) => Math.abs(value) <= REACH);

// The ends of the part of a line that is within reach, if any is.
function clipped(ends) {
  if (!ends.flat().every(Number.isFinite)) return [];
  for (const axis of ends[0].keys()) {
    for (const edge of [-REACH, REACH]) {
      const outside = ends.map((end) => end[axis] / edge > 1);
      if (!outside.includes(false)) return [];
      if (!outside.includes(true)) continue;
      // Measured from the far end, the crossing would be lost to rounding.
      const [near, far] = ends.toSorted((a, b) => Math.hypot(...a) - Math.hypot(...b));
      const part = (edge - near[axis]) / (far[axis] - near[axis]);
      const crossing = near.map((value, i) => value + part * (far[i] - value));
      ends[outside.indexOf(true)] = crossing.with(axis, edge);
    }
  }
  return ends;
}

// A path as the unbroken stretches that are within reach.
function stretches(points) {
  const found = [[]];
  points.forEach((to, k) => {
    const from = points[k - 1] ?? to;
    if (isNear(from) && isNear(to)) found.at(-1).push(to);
    else found.push(clipped([from, to]), isNear(to) ? [to] : []);
  });
  return found.filter((stretch) => stretch.length);
}

// Each run in full but faint, then solid up to the step, then its head.
function trails(pen, runs, step, chosen, point) {
  const heads = runs.map((run) => Math.min(step, run.last));
  const paths = runs.map((run) => Array.from(run.f[0], (_, k) => point(run, k)));
  for (const faint of [true, false]) {
    runs.forEach((run, i) => {
      pen.beginPath();
      for (const stretch of stretches(faint ? paths[i] : paths[i].slice(0, heads[i] + 1))) {
        pen.moveTo(...stretch[0]);
        for (const each of stretch) pen.lineTo(...each);
      }
      pen.setLineDash(run.dashed && !faint ? [7, 3] : []);
      const lineWidth = faint ? 1 : run.name === chosen ? 3 : 2;
      Object.assign(pen, { strokeStyle: run.colour, globalAlpha: faint ? 0.3 : 1, lineWidth });
      pen.stroke();
    });
  }
  pen.setLineDash([]);
  runs.forEach((run, i) => dot(pen, paths[i][heads[i]], 5.5, run.colour, "white"));
}

export function drawPaths({ runs, minima, values }, step, basins) {
  onCanvas("terrain", (pen, place, { box: [left, top, width, height] }) => {
    if (basins) {
      const strip = runs[0].x.length === 1 ? 22 : height;
      pen.imageSmoothingEnabled = false;
      pen.drawImage(basins.image, left, top + height - strip, width, strip);
    }
    const point = (run, k) => place(run.x[0][k], (run.x[1] ?? run.f[0])[k]);
    const font = "24px sans-serif";
    Object.assign(pen, { font, textAlign: "center", textBaseline: "middle", lineWidth: 2 });
    for (const [x, y] of basins?.minima ?? minima) {
      Object.assign(pen, { fillStyle: "#f0e442", strokeStyle: "#1d2730" });
      pen.strokeText("★", ...place(x, y));
      pen.fillText("★", ...place(x, y));
    }
    const shown = runs.filter((run) => values.view !== "basins" || run.name === values.chosen);
    trails(pen, shown, step, values.chosen, point);
    dot(pen, point(runs[0], 0), 4.5, "white", "#1d2730");
  });
  onCanvas("progress", (pen, place, { box: [left, top, width, height], xs }) => {
    pen.fillStyle = "#8794a1";
    pen.fillRect(left + (width * step) / xs[1], top, 1, height);
    trails(pen, runs, step, values.chosen, (run, k) => place(k, run.f[0][k]));
  });
}

// On the surface the paths are Plotly's own, so that they turn with it.
export function drawInSpace({ runs }, step) {
  const space = graph("terrain");
  if (space?.data?.[0]?.type !== "surface") return;
  const ranges = [..."xyz"].map((axis) => space.layout.scene[`${axis}axis`].range);
  const side = REACH / 3;
  const lift = [0, 0, 0.01]; // Or the surface would hide half of each line.
  const traces = runs.flatMap(({ x, f, last, colour: color }) => {
    const points = Array.from({ length: Math.min(step, last) + 1 }, (_, k) =>
      [...x, ...f].map((column, axis) => side * (share(column[k], ranges[axis]) + lift[axis])),
    );
    const trace = (mode, shown) => {
      const [x, y, z] = ranges.map(([low, high], axis) =>
        shown.map((point) => point && low + ((high - low) * point[axis]) / side),
      );
      const look = { line: { color, width: 6 }, marker: { color, size: 5 } };
      return { type: "scatter3d", mode, x, y, z, ...look };
    };
    const line = stretches(points).flatMap((stretch) => [...stretch, null]);
    return [trace("lines", line), trace("markers", points.slice(-1).filter(isNear))];
  });
  Plotly.react(space, [space.data[0], ...traces], space.layout);
}

function short(value) {
  if (value === undefined) return "";
  const size = Math.abs(value),
    plain = size === 0 || (size >= 1e-3 && size < 1e5);
  const text = plain
    ? String(+value.toPrecision(size < 0.1 ? 3 : 4))
    : value.toExponential(1).replace(".0", "");
  return text.replaceAll("-", "−").replace("Infinity", "∞").replace("e+", "e");
}

export function drawNumbers({ runs, variables, values }, step) {
  const header = ["method", "rate", variables.join(", "), "f", "gradient", "move", "state"];
  const rows = runs.map((run) => {
    const k = Math.min(step, run.last);
    const at = (columns) => columns.map((c) => element("span", [short(c[k])], { className: "n" }));
    const swatch = element("i", [], { className: run.dashed ? "dashed" : "" });
    swatch.style.borderColor = run.colour;
    const state = run.state.flatMap(([name, columns]) => [element("b", [name]), ...at(columns)]);
    const ending = `ended at step ${run.last}`;
    const leaving =
      k < run.rate[0].length
        ? [at(run.gradient), at(run.move), state]
        : [[], [], [element("em", [ending])]];
    const cells = [
      [swatch, run.label],
      [
        short(run.rate[0][Math.min(k, run.rate[0].length - 1)]),
        element("small", [run.failure ?? run.origin]),
      ],
      at(run.x),
      at(run.f),
      ...leaving,
    ];
    const row = element(
      "tr",
      cells.map((cell) => element("td", cell)),
    );
    row.classList.toggle("chosen", run.name === values.chosen);
    row.classList.toggle("failed", Boolean(run.failure));
    row.dataset.method = run.name;
    return row;
  });
  $("numbers").replaceChildren(
    element(
      "tr",
      header.map((text) => element("th", [text])),
    ),
    ...rows,
  );
}
