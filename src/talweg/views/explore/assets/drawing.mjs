// Draws one step of the race: the paths over Plotly's axes, and the table of numbers.
// All text goes in as text nodes, never as HTML.

const REACH = 1e4; // pixels from a canvas's corner
const EDGES = [0, 1].flatMap((axis) => [-REACH, REACH].map((edge) => [axis, edge]));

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
  const share = (value, [low, high]) => (value - low) / (high - low);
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

// The part of a line that is near the canvas, if any. A canvas drops a line that is too long.
function clipped(ends) {
  if (!ends.flat().every(Number.isFinite)) return null;
  for (const [axis, edge] of EDGES) {
    const outside = ends.map((end) => end[axis] / edge > 1);
    if (outside[0] && outside[1]) return null;
    if (!outside[0] && !outside[1]) continue;
    // Measured from the far end, the crossing would be lost to rounding.
    const [near, far] = ends.toSorted((a, b) => Math.hypot(...a) - Math.hypot(...b));
    const share = (edge - near[axis]) / (far[axis] - near[axis]);
    const crossing = near.map((value, i) => value + share * (far[i] - value));
    ends[outside.indexOf(true)] = crossing.with(axis, edge);
  }
  return ends;
}

function trace(pen, points) {
  const isNear = ([x, y]) => Math.abs(x) <= REACH && Math.abs(y) <= REACH;
  pen.beginPath();
  points.forEach((to, k) => {
    const from = points[k - 1] ?? to;
    if (isNear(from) && isNear(to)) return pen.lineTo(...to);
    const part = clipped([from, to]);
    if (part) pen.moveTo(...part[0]);
    if (part) pen.lineTo(...part[1]);
    else if (isNear(to)) pen.moveTo(...to);
  });
}

// Each run in full but faint, then solid up to the step, then its head.
function trails(pen, runs, step, chosen, point) {
  const heads = runs.map((run) => Math.min(step, run.last));
  const paths = runs.map((run) => Array.from(run.f[0], (_, k) => point(run, k)));
  for (const faint of [true, false]) {
    runs.forEach((run, i) => {
      trace(pen, faint ? paths[i] : paths[i].slice(0, heads[i] + 1));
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
  const [low, high] = space.layout.scene.zaxis.range;
  const lifted = (f) => f + (high - low) / 100; // Or the surface would hide half of each line.
  const traces = runs.flatMap((run) => {
    const end = Math.min(step, run.last) + 1,
      color = run.colour;
    const part = (from) => {
      const [x, y, z] = [...run.x, ...run.f].map((column) => column.slice(from, end));
      const look = { line: { color, width: 6 }, marker: { color, size: 5 } };
      return { type: "scatter3d", x, y, z: z.map(lifted), ...look };
    };
    return [
      { ...part(0), mode: "lines" },
      { ...part(end - 1), mode: "markers" },
    ];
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
