// Turns page.go's data into the nodes that the treemap shows.

const maxAreas = 150, maxBundles = 24, smallestShare = 1 / 1000;
const views = {
  template: ["template", "kernel", "source"],
  kernel: ["kernel", "source"],
  namespace: ["namespace", "template", "kernel", "source"],
  source: ["source", "template", "kernel"],
  section: ["section"],
};

function records(numbers, fields) {
  const all = [];
  for (let at = 0; at < numbers.length; at += fields.length) {
    const record = {};
    fields.forEach((field, i) => { record[field] = numbers[at + i]; });
    all.push(record);
  }
  return all;
}

const leaves = records(data.leaves, ["namespace", "template", "kernel", "source", "origin", "size", "code"]);
const sections = records(data.sections, ["section", "size", "code"]);
const whole = sections.reduce((sum, section) => sum + section.size, 0);
let lowerNames;

// A node is some leaves, and the levels by which they can still be divided.
// Its key tells it from its siblings, and its level is the one that its name belongs to.
function makeNode(members, fields) {
  const node = { members, size: 0, code: 0, ...fields };
  for (const leaf of members) {
    node.size += leaf.size;
    node.code += leaf.code;
  }
  return node;
}

// rootOf returns the node of the leaves that hold every word of a search.
function rootOf(view, query) {
  const searched = view === "section" ? ["section"] : ["kernel", "origin"];
  let members = view === "section" ? sections : leaves;
  for (const word of query.toLowerCase().split(/\s+/).filter(Boolean)) {
    lowerNames ??= data.names.map(name => name.toLowerCase());
    const matches = lowerNames.map(name => name.includes(word));
    members = members.filter(leaf => searched.some(field => matches[leaf[field]]));
  }
  return makeNode(members, { name: query.trim() ? `Matches for “${query.trim()}”` : data.scope, levels: views[view] });
}

function divide(node) {
  const [level, ...levels] = node.levels;
  const groups = new Map();
  for (const leaf of node.members) {
    if (!groups.has(leaf[level])) groups.set(leaf[level], []);
    groups.get(leaf[level]).push(leaf);
  }
  const children = Array.from(groups, ([at, members]) =>
    makeNode(members, { key: `${at}`, name: data.names[at], level, levels, parent: node }));
  return children.sort((a, b) => b.size - a.size);
}

// childrenOf returns about limit nodes at most, largest first. The last few may be bundles
// of all the others, so that the smallest of 50,000 is a few clicks away.
function childrenOf(node, limit = maxAreas, bundles = maxBundles) {
  if (node.levels.length === 0) return [];
  node.children ??= divide(node);
  const room = node.children.length <= limit ? limit : limit - bundles;
  const shown = node.children.slice(0, room).filter(child => child.size >= node.size * smallestShare);
  if (node.children.length - shown.length <= 1) return node.children;
  const first = node.firstRank ?? 1;
  const step = Math.max(limit, Math.ceil((node.children.length - shown.length) / bundles));
  for (let at = shown.length; at < node.children.length; at += step) {
    const children = node.children.slice(at, at + step), firstRank = first + at;
    shown.push(makeNode(children.flatMap(child => child.members), {
      key: `from${firstRank}`,
      name: `${node.levels[0]}s ${firstRank} to ${firstRank + children.length - 1}`,
      levels: node.levels, parent: node, children, firstRank,
    }));
  }
  return shown;
}

// tile divides a box among nodes, in strips whose areas stay close to square.
function tile(nodes, x, y, width, height) {
  nodes = nodes.filter(node => node.size > 0);
  const scale = width * height / nodes.reduce((sum, node) => sum + node.size, 0);
  const tiles = [];
  for (let first = 0; first < nodes.length;) {
    const side = Math.min(width, height);
    let end = first, area = 0, best = Infinity, largest = 0, smallest = Infinity;
    for (; end < nodes.length; end++) {
      const next = nodes[end].size * scale, square = ((area + next) / side) ** 2;
      largest = Math.max(largest, next);
      smallest = Math.min(smallest, next);
      const worst = Math.max(largest / square, square / smallest);
      if (worst > best) break;
      best = worst;
      area += next;
    }
    const thickness = area / side, upright = width >= height;
    let along = 0;
    for (const node of nodes.slice(first, end)) {
      const length = node.size * scale / thickness;
      tiles.push(upright
        ? { node, x, y: y + along, width: thickness, height: length }
        : { node, x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (upright) {
      x += thickness;
      width -= thickness;
    } else {
      y += thickness;
      height -= thickness;
    }
    first = end;
  }
  return tiles;
}
