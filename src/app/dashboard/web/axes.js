// The frame of a chart: its scales, ticks and labels.

const TICK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365].map((count) => count * DAY),
].sort((one, other) => one - other);

const LETTER_WIDTH = 6.6;

class Frame {
  // `height` is that of the part in which things are drawn.
  constructor(width, height, left = 54) {
    Object.assign(this, { width, left, right: width - 8, top: 8, bottom: 8 + height, marks: [] });
  }

  label(x, y, text, anchor = "middle", attributes = {}) {
    this.marks.push(svg("text", { x, y, "text-anchor": anchor, ...attributes }, text));
  }

  // Boxes of one tone, as a single element. Each is [x1, y1, x2, y2].
  fill(tone, boxes) {
    const outline = boxes
      .filter(([, y1, , y2]) => y1 !== y2)
      .map((box) => box.map((value) => value.toFixed(1)))
      .map(([x1, y1, x2, y2]) => `M${x1} ${y1}H${x2}V${y2}H${x1}z`);
    if (outline.length > 0) this.marks.push(svg("path", { class: tone, d: outline.join("") }));
  }

  tick(x, text) {
    this.marks.push(svg("line", { x1: x, x2: x, y1: this.top, y2: this.bottom + 4 }));
    const overhang = (text.length * LETTER_WIDTH) / 2;
    if (x + overhang < this.width + 12) this.label(x, this.bottom + 17, text);
  }

  nameBelow(name) {
    this.label((this.left + this.right) / 2, this.bottom + 34, name);
  }

  // Gives the x of a time.
  timeAxis(from, to) {
    const length = Math.max(to - from, 1);
    const scale = (this.right - this.left) / length;
    const xOf = (time) => this.left + (Math.min(Math.max(time, from), to) - from) * scale;
    const step = TICK_STEPS.find((each) => each * scale >= 72) ?? length;
    const ahead = (time) => -new Date(time).getTimezoneOffset() * MINUTE;
    for (let local = Math.ceil((from + ahead(from)) / step) * step; ; local += step) {
      const time = local - ahead(local - ahead(from));
      if (time > to) break;
      this.tick(xOf(time), local % DAY === 0 ? dateOf(time) : clockOf(time, step < MINUTE));
    }
    this.timeAt = (x) => (x >= this.left && x <= this.right ? from + (x - this.left) / scale : NaN);
    this.nameBelow(`Time (${zoneOf(to)})`);
    return xOf;
  }

  // Gives the y of a value.
  valueAxis(highest, name, leastStep = 0) {
    const rough = Math.max(highest / 4 || 1, leastStep);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
    const steps = Math.max(Math.ceil(highest / step - 1e-3), 1);
    const yOf = (value) => this.bottom - (value / (steps * step)) * (this.bottom - this.top);
    for (let at = 0; at <= steps; at++) {
      const y = yOf(at * step);
      this.marks.push(svg("line", { x1: this.left, x2: this.right, y1: y, y2: y }));
      this.label(this.left - 7, y + 4, shortNumber(at * step), "end");
    }
    this.label(0, 0, name, "middle", { transform: `translate(9 ${(this.top + this.bottom) / 2}) rotate(-90)` });
    return yOf;
  }

  column(x1, x2) {
    return { x: x1, y: this.top, width: x2 - x1, height: this.bottom - this.top };
  }

  finish(name, probe) {
    const size = { width: this.width, height: this.bottom + 38 };
    return svg("svg", { class: "chart", role: "img", "aria-label": name, ...size, probe }, this.marks);
  }
}

// The stretches of time for which the charts have a value each.
function columnsOf(charts) {
  return charts.offered.map((_, at) => {
    const from = charts.from + at * charts.step;
    return { at, from, to: Math.min(from + charts.step, charts.to) };
  });
}

