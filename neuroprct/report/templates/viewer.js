// Axis 0 runs to the subject's right, 1 forwards and 2 up. Volumes hold colour codes in C order; 0 is none.
const scene = JSON.parse(document.getElementById("viewer-data").textContent);
const part = (selector) => document.querySelector(`#viewer ${selector}`);
const bytes = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const rounded = (value) => String(Number(value.toPrecision(2)));
const PLANES = [[1, 2], [0, 2], [0, 1]];
const sizes = scene.edges.map(([low, high]) => high - low);
const zoom = 640 / Math.max(...sizes);
const greys = Uint8Array.from({ length: 1024 }, (_, i) => (i % 4 === 3 ? 255 : i >> 2));
let layer, colours;
let cursor = scene.edges.map(([low, high]) => (low + high) / 2);

async function unpack(volume) {
  if (volume.codes) return;
  const stream = new Blob([bytes(volume.gzip)]).stream().pipeThrough(new DecompressionStream("gzip"));
  volume.codes = new Uint8Array(await new Response(stream).arrayBuffer());
}

const cellAt = (volume) => cursor.map((place, axis) => Math.round((place - volume.origin[axis]) / volume.step[axis]));
const valueOf = (code) => layer.range[0] + ((code - 1) / 254) * (layer.range[1] - layer.range[0]);
const across = (place, axis) => (place - scene.edges[axis][0]) * zoom;
const down = (place, axis) => (scene.edges[axis][1] - place) * zoom;

function codeAt({ codes, shape }, [i, j, k]) {
  const inside = i >= 0 && j >= 0 && k >= 0 && i < shape[0] && j < shape[1] && k < shape[2];
  return inside ? codes[(i * shape[1] + j) * shape[2] + k] : undefined;
}

function paint(context, axis, volume, palette, smooth) {
  const [u, v] = PLANES[axis];
  const [width, height] = [volume.shape[u], volume.shape[v]];
  const image = new ImageData(width, height);
  const [pixels, rgba] = [new Uint32Array(image.data.buffer), new Uint32Array(palette.buffer)];
  const cell = cellAt(volume);
  for (cell[v] = 0; cell[v] < height; cell[v]++)
    for (cell[u] = 0; cell[u] < width; cell[u]++)
      pixels[(height - 1 - cell[v]) * width + cell[u]] = rgba[codeAt(volume, cell)];
  const tile = new OffscreenCanvas(width, height);
  tile.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = smooth;
  const left = across(volume.origin[u] - volume.step[u] / 2, u);
  const top = down(volume.origin[v] + (height - 0.5) * volume.step[v], v);
  context.drawImage(tile, left, top, width * volume.step[u] * zoom, height * volume.step[v] * zoom);
}

function draw() {
  const threshold = (part("input").value / 100) * layer.range[1];
  const shown = colours.map((level, i) => (i % 4 === 3 && Math.abs(valueOf(i >> 2)) < threshold ? 0 : level));
  for (const { canvas, axis } of views) {
    const context = canvas.getContext("2d");
    const [u, v] = PLANES[axis];
    context.clearRect(0, 0, canvas.width, canvas.height);
    paint(context, axis, scene.background, greys, true);
    paint(context, axis, layer, shown, false);
    context.fillStyle = "#1c243070";
    context.fillRect(across(cursor[u], u) - 1, 0, 2, canvas.height);
    context.fillRect(0, down(cursor[v], v) - 1, canvas.width, 2);
    if (scene.isPicture) continue;
    context.fillStyle = "#1c2430";
    context.font = "26px sans-serif";
    context.fillText(axis ? "L" : "P", 6, 28);
    context.fillText(axis ? "R" : "A", canvas.width - 26, 28);
  }
  const [x, y, z] = scene.toWorld.map((row) => Math.round(row[3] + cursor.reduce((sum, c, i) => sum + c * row[i], 0)));
  const place = scene.isPicture ? `row ${x}, column ${y}` : `x = ${x}, y = ${y}, z = ${z} mm`;
  const code = codeAt(layer, cellAt(layer));
  const amount = { 1: layer.ends[0], 255: layer.ends[1] }[code] ?? rounded(valueOf(code));
  const value = code ? `${layer.label}: ${amount}` : layer.peak ? "Not in this map" : "The map is empty";
  part("#readout").value = `${place}. ${value}`;
  part("#threshold").value = rounded(threshold);
}

function moveTo(place) {
  cursor = place.map((c, axis) => {
    const centre = layer.origin[axis] + Math.round((c - layer.origin[axis]) / layer.step[axis]) * layer.step[axis];
    return Math.min(Math.max(centre, scene.edges[axis][0]), scene.edges[axis][1]);
  });
  draw();
}

async function show(index, place) {
  part("select").selectedIndex = index;
  await Promise.all([unpack(scene.background), unpack(scene.layers[index])]);
  if (part("select").selectedIndex !== index) return;
  layer = scene.layers[index];
  colours = bytes(layer.colours);
  part("input").value = 0;
  [part("#low").value, part("#high").value] = layer.ends;
  part(".key canvas").getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(colours.slice(4)), 255), 0, 0);
  moveTo(place ?? layer.peak ?? cursor);
}

const views = scene.axes.map((axis) => {
  const [u, v] = PLANES[axis];
  const canvas = part(".views").appendChild(document.createElement("canvas"));
  Object.assign(canvas, { width: sizes[u] * zoom, height: sizes[v] * zoom, tabIndex: 0 });
  canvas.style.flex = `0 1 ${0.7 * canvas.width}px`;
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const place = [...cursor];
    place[u] = scene.edges[u][0] + (event.offsetX / canvas.clientWidth) * sizes[u];
    place[v] = scene.edges[v][1] - (event.offsetY / canvas.clientHeight) * sizes[v];
    moveTo(place);
  };
  canvas.onkeydown = (event) => {
    const [along, sign] = { ArrowLeft: [u, -1], ArrowRight: [u, 1], ArrowDown: [v, -1], ArrowUp: [v, 1] }[event.key] ?? [];
    if (!sign) return;
    event.preventDefault();
    moveTo(cursor.with(along, cursor[along] + sign * layer.step[along]));
  };
  return { canvas, axis };
});

const fromWorld = new DOMMatrix([0, 1, 2, 3].flatMap((column) => scene.toWorld.map((row) => row[column]))).inverse();
for (const link of document.querySelectorAll("a[data-place]")) {
  link.onclick = () => {
    const { x, y, z } = fromWorld.transformPoint(new DOMPoint(...JSON.parse(link.dataset.place)));
    show(scene.layers.findIndex(({ method }) => method === link.dataset.method), [x, y, z]);
  };
}
for (const { title } of scene.layers) part("select").add(new Option(title));
part("select").onchange = () => show(part("select").selectedIndex, cursor);
part("input").oninput = draw;
show(0);
