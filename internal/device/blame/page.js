// Draws the treemap and handles its controls. Only the open level and the one below it
// are drawn, and small areas are merged, so the number of kernels hardly matters.

const maxInnerAreas = 40, lineHeight = 16, letterWidth = 7.5;
const byId = id => document.getElementById(id);
const map = byId("map");

// opened runs from the root to the node that fills the map, and boxes are that node's areas.
let opened = [], boxes = [];

function sizeText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

function describe(node) {
  const share = (100 * node.size / (whole || 1)).toFixed(1);
  return `${sizeText(node.size)} stored (${share}%), ${sizeText(node.code)} of machine code`;
}

// label leaves out what the enclosing area already says, and then the namespaces.
function label(node, parent) {
  const name = node.name.replace(/^void /, "").slice(0, 2000);
  const own = name.startsWith(parent.name + "<") ? name.slice(parent.name.length) : name;
  return own.replace(/(\w+|\(anonymous namespace\))::/g, parent.levels[0] === "namespace" ? "$&" : "");
}

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (text) element.textContent = text;
  return element;
}

// addLabel fills the lines that there is room for. A size is shown whole or not at all.
function addLabel(parent, text, size, width, height) {
  const lines = Math.floor((height - 3) / lineHeight);
  if (width < 40 || lines < 1) return;
  const fitsSize = lines > 1 && width >= sizeText(size).length * letterWidth + 10;
  const used = Math.min(lines - fitsSize, 12), mostLetters = used * width / 3;
  add(parent, "b", text.slice(0, mostLetters)).style.webkitLineClamp = used;
  if (fitsSize) add(parent, "small", sizeText(size));
}

function addArea(parent, tag, { node, x, y, width, height }) {
  const area = add(parent, tag);
  area.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
  area.onmouseover = event => {
    event.stopPropagation();
    showDetail(node);
  };
  return area;
}

// addInside draws a node's children over its whole area, so that one scale holds for the whole
// map. The node's own label lies over them.
function addInside(area, { node, width, height }, text) {
  const heading = 2 * lineHeight + 3;
  for (const inner of tile(childrenOf(node, maxInnerAreas, 1), 0, 0, width, height)) {
    const part = addArea(area, "span", inner), covered = Math.max(0, heading - inner.y);
    if (inner.height < covered + lineHeight) continue;
    part.style.paddingTop = `${covered}px`;
    addLabel(part, label(inner.node, node), inner.node.size, inner.width, inner.height - covered);
  }
  addLabel(add(area, "div"), text, node.size, width, heading);
}

// showDetail describes a node. Within a kernel, that kernel's name stays in sight.
function showDetail(node) {
  let kernel = node.parent;
  while (kernel && kernel.level !== "kernel") kernel = kernel.parent;
  // A source may be named after another kernel, whose name would crowd this one out.
  const name = kernel ? `${kernel.name}\n\nin ${node.name.replace(/^(.{200}).+/, "$1…")}` : node.name;
  byId("detail").textContent = `${describe(node)}\n\n${name}`;
}

function drawPath() {
  const path = byId("path");
  path.replaceChildren();
  opened.forEach((node, depth) => {
    if (depth > 0) add(path, "span", "›");
    const step = add(path, "button", node.name);
    step.disabled = depth === opened.length - 1;
    step.onclick = () => go(opened.slice(0, depth + 1));
  });
  add(path, "span", describe(opened.at(-1))).id = "total";
}

// drawMap leaves one area as the map's tab stop: the one with the key, or else the first.
function drawMap(key) {
  const open = opened.at(-1);
  map.replaceChildren();
  if (open.members.length === 0) add(map, "p", whole ? "Nothing matches." : "No device code was found.");
  boxes = tile(open.levels.length > 0 ? childrenOf(open) : [open], 0, 0, map.clientWidth, map.clientHeight);
  boxes.forEach((box, i) => {
    const node = box.node, area = addArea(map, "button", box);
    box.area = area;
    area.setAttribute("aria-label", `${node.name.slice(0, 200)}, ${sizeText(node.size)}`);
    area.style.setProperty("--hue", (210 + i * 137.5) % 360);
    area.style.setProperty("--colour", node.firstRank ? "0%" : "50%");
    area.onfocus = () => {
      setTabStop(box);
      showDetail(node);
    };
    area.onclick = () => node === open ? showDetail(node) : go([...opened, node]);
    area.onkeydown = event => moveFocus(box, event);
    if (node.levels.length === 0 || node.firstRank || box.width < 70 || box.height < 70) {
      addLabel(area, label(node, open), node.size, box.width, box.height);
    } else {
      addInside(area, box, label(node, open));
    }
  });
  setTabStop(boxes.find(box => box.node.key === key) ?? boxes[0]);
}

function setTabStop(stop) {
  for (const box of boxes) box.area.tabIndex = box === stop ? 0 : -1;
}

const tabStop = () => boxes.find(box => box.area.tabIndex === 0);

// Each arrow has the axis that it moves along, the axis across it, and its direction.
const horizontal = ["x", "width"], vertical = ["y", "height"];
const arrows = {
  ArrowRight: [horizontal, vertical, 1], ArrowLeft: [horizontal, vertical, -1],
  ArrowDown: [vertical, horizontal, 1], ArrowUp: [vertical, horizontal, -1],
};

// moveFocus goes to the neighbour that shares most of the edge that the arrow points at.
function moveFocus(from, event) {
  if (!arrows[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [[start, length], [side, breadth], direction] = arrows[event.key];
  const gap = box => direction > 0 ? box[start] - from[start] - from[length] : from[start] - box[start] - box[length];
  const shared = box => Math.min(box[side] + box[breadth], from[side] + from[breadth]) - Math.max(box[side], from[side]);
  const neighbours = boxes.filter(box => box !== from && Math.abs(gap(box)) < 0.01 && shared(box) > 0);
  neighbours.sort((a, b) => shared(b) - shared(a))[0]?.area.focus();
}

// show fills the map with the last of the nodes. The focus stays in the map, if it was there.
function show(nodes) {
  const hadFocus = map.contains(document.activeElement) || byId("path").contains(document.activeElement);
  const left = opened[nodes.length];
  opened = nodes;
  drawPath();
  drawMap(left?.key);
  if (hadFocus) tabStop()?.area.focus();
  showDetail(opened.at(-1));
}

// go shows the nodes, and puts the view in the address, where Back and a reload find it.
function go(nodes, remember = "pushState") {
  const open = nodes.slice(1).map(node => node.key).join(".");
  history[remember](null, "", "#" + new URLSearchParams({ view: byId("view").value, search: byId("search").value, open }));
  show(nodes);
}

const addressed = () => new URLSearchParams(location.hash.slice(1));
const chosenRoot = () => rootOf(byId("view").value, byId("search").value);

function showAddress() {
  const address = addressed(), view = address.get("view");
  byId("view").value = Object.hasOwn(views, view) ? view : data.view;
  byId("search").value = address.get("search") ?? "";
  const nodes = [chosenRoot()];
  for (const key of address.get("open")?.split(".") ?? []) {
    const child = childrenOf(nodes.at(-1)).find(node => node.key === key);
    if (!child) break;
    nodes.push(child);
  }
  show(nodes);
}

byId("view").onchange = () => go([chosenRoot()]);
// All the letters of a search are one step in the history.
byId("search").oninput = () => go([chosenRoot()], addressed().get("search") && opened.length === 1 ? "replaceState" : "pushState");
document.onkeydown = event => {
  if (event.key === "Escape" && event.target !== byId("search") && opened.length > 1) go(opened.slice(0, -1));
};
window.onresize = () => {
  const hadFocus = map.contains(document.activeElement);
  drawMap(tabStop()?.node.key);
  if (hadFocus) tabStop()?.area.focus();
};
window.onpopstate = showAddress;
showAddress();
