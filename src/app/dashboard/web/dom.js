// Makes elements, and changes the page to match them. Text never passes through HTML.

// An attribute that is false or missing is left out. `probe` is for the tooltip.
function filled(element, { probe, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  element.probe = probe;
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Only what differs is touched, so that selections, focus and scrolling survive an update.
function update(parent, children) {
  const wanted = children.flat(Infinity).filter(Boolean);
  const present = [...parent.childNodes];
  wanted.forEach((next, at) => {
    const node = present[at];
    if (!node) return parent.append(next);
    if (node.nodeName !== next.nodeName) return node.replaceWith(next);
    if (node.nodeType === Node.TEXT_NODE) {
      if (node.data !== next.data) node.data = next.data;
      return;
    }
    for (const name of node.getAttributeNames()) {
      if (!next.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    node.probe = next.probe;
    update(node, [...next.childNodes]);
  });
  for (const node of present.slice(wanted.length)) node.remove();
}

function swatch(tone, text) {
  return html("span", {}, html("i", { class: `swatch ${tone}` }), text);
}

// `legend` is pairs of a tone and its meaning.
function card({ title, note, legend = [], isPart }, ...body) {
  return html("section", { class: isPart ? "card part" : "card", "aria-label": title },
    html("div", { class: "head" },
      html("h2", {}, title),
      html("span", { class: "faint" }, note),
      html("span", { class: "legend" }, legend.map(([tone, text]) => swatch(tone, text)))),
    body);
}

// What stands between backquotes is a command.
function emptiness(text) {
  return html("p", { class: "empty" },
    text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part)));
}

// A chart's `probe` takes a point in it, and gives the box there and the lines that tell of it.
const tooltip = {
  pointer: null,

  refresh() {
    const [tip, band] = ["tip", "band"].map((id) => document.getElementById(id));
    const { pointer } = this;
    const chart = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(".chart");
    const frame = chart?.getBoundingClientRect();
    const found = chart?.probe(pointer.x - frame.left, pointer.y - frame.top);
    tip.hidden = band.hidden = !found;
    if (!found) return;
    const [title, ...lines] = found.lines.filter(Boolean);
    update(tip, [html("b", {}, title), lines.map((line) => html("div", {}, line))]);
    const { x, y, width, height } = found.box;
    Object.assign(band.style, {
      left: `${frame.left + x}px`, top: `${frame.top + y}px`, width: `${width}px`, height: `${height}px`,
    });
    const beside = (at, size, room) => `${Math.max(at + size + 30 < room ? at + 14 : at - size - 14, 0)}px`;
    tip.style.left = tip.style.top = "0";
    Object.assign(tip.style, {
      left: beside(pointer.x, tip.offsetWidth, innerWidth), top: beside(pointer.y, tip.offsetHeight, innerHeight),
    });
  },

  follow(pointer) {
    this.pointer = pointer;
    this.refresh();
  },
};

