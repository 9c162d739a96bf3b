// Charts with a row for each worker or GPU, in the colours of the jobs that had it.

const HUES = 8;

// `names` is a Map from the jobs in a chart. A job keeps its hue from one chart to the next, unless
// another has that. With more jobs than hues, a legend would mislead.
function paletteOf(names) {
  const jobs = [...names.keys()].sort((one, other) => one - other);
  const hues = new Map();
  for (const job of jobs.length <= HUES ? jobs : []) {
    let hue = job % HUES;
    while ([...hues.values()].includes(hue)) hue = (hue + 1) % HUES;
    hues.set(job, hue);
  }
  const hueOf = (job) => `hue${hues.get(job) ?? job % HUES}`;
  return { hueOf, legend: [...hues.keys()].map((job) => [hueOf(job), shortened(names.get(job), 30)]) };
}

// Gives each row its `y`. Rows bring their `name` and `height`.
function frameWithRows(width, rows) {
  const letters = Math.min(Math.max(...rows.map((row) => row.name.length)), Math.floor(width / 4 / LETTER_WIDTH));
  const frame = new Frame(width, sum(rows.map((row) => row.height)), letters * LETTER_WIDTH + 14);
  let y = frame.top;
  for (const row of rows) {
    row.y = y;
    frame.label(frame.left - 8, y + Math.min(row.height, 24) / 2 + 3, shortened(row.name, letters), "end");
    y += row.height;
  }
  return frame;
}

function workersChart({ charts, jobNames }, width) {
  const title = "Tasks on each worker";
  if (charts.timeline.length === 0) return card({ title }, emptiness("No worker was there in this time."));
  const height = charts.timeline.length > 24 ? 16 : 28;
  const rows = charts.timeline.map((lane) => ({ ...lane, name: `${lane.worker} ${lane.host}`, height }));
  const columns = columnsOf(charts);
  const frame = frameWithRows(width, rows);
  const xOf = frame.timeAxis(charts.from, charts.to);
  const nameOf = (job) => jobNames[job] ?? `job ${job}`;
  const jobsSeen = new Set(rows.flatMap(({ busy }) => busy.jobs).filter(Boolean));
  const { hueOf, legend } = paletteOf(new Map([...jobsSeen].map((job) => [job, nameOf(job)])));
  for (const { y, cpus, joined, left, busy } of rows) {
    const floor = y + height - 6;
    const box = ({ from, to }, y1, y2) => [xOf(from), y1, xOf(to), y2];
    frame.fill("track", [box({ from: joined, to: left || charts.to }, y, floor)]);
    const byHue = new Map();
    for (const column of columns.filter(({ at }) => busy.jobs[at] !== 0)) {
      const job = busy.jobs[column.at];
      if (!byHue.has(hueOf(job))) byHue.set(hueOf(job), []);
      const share = Math.min(busy.cpus[column.at] / cpus || 0, 1);
      byHue.get(hueOf(job)).push(box(column, floor - Math.max(share * (floor - y), 1), floor));
    }
    byHue.forEach((boxes, hue) => frame.fill(hue, boxes));
    frame.fill("bad", columns.filter(({ at }) => busy.failed[at] > 0).map((column) => box(column, floor + 1, floor + 4)));
  }
  const probe = (x, y) => {
    const row = rows[Math.floor((y - frame.top) / height)];
    const column = columns.find((each) => frame.timeAt(x) <= each.to);
    if (!row || !column) return null;
    const { at, from, to } = column;
    const { cpus, finished, failed, jobs } = row.busy;
    const isAbsent = to < row.joined || (row.left > 0 && from > row.left);
    return {
      box: { x: xOf(from), y: row.y, width: xOf(to) - xOf(from), height: height - 2 },
      lines: [`Worker ${row.worker} on ${row.host}`, period(from, to),
        isAbsent ? "It was not there." : `${number(cpus[at])} of ${number(row.cpus)} cpus busy`,
        jobs[at] !== 0 && swatch(hueOf(jobs[at]), `mostly ${nameOf(jobs[at])}`),
        !isAbsent && `${number(finished[at])} finished, ${number(failed[at])} failed`],
    };
  };
  const shown = rows.length < charts.workers ? `; ${rows.length} of ${number(charts.workers)} workers` : "";
  return card({ title, note: `the height is the share of its cpus in use${shown}`, legend: [...legend, ["bad", "failures"]] },
    frame.finish(title, probe));
}

// Those that share a card lie above each other. Windows have a level each, below.
function stripesOf({ tenures, openings }, now) {
  const levelsFreeAt = [];
  const stripes = tenures.map(({ job, who, since, until }) => {
    let level = levelsFreeAt.findIndex((time) => time <= since);
    if (level < 0) level = levelsFreeAt.length;
    const to = until || now;
    levelsFreeAt[level] = to;
    const lines = [until ? period(since, until) : `since ${moment(since)}`, `held for ${duration(to - since)}`];
    return { job, who, level, from: since, to, lines };
  });
  const heldLevels = Math.max(levelsFreeAt.length, 1);
  openings.forEach(({ job, who, window, edges }, number) => {
    for (let at = 0; at + 1 < edges.length; at += 2) {
      const [from, to] = edges.slice(at, at + 2);
      stripes.push({ job, who, level: heldLevels + number, from, to, lines: [`may run ${window}`], isWindow: true });
    }
  });
  return { stripes, heldLevels, levels: heldLevels + openings.length };
}

function dayWithin({ name, tenures, openings }, from, to) {
  const isSeen = ({ edges }) => edges.some((edge, at) => at % 2 === 0 && edge <= to && edges[at + 1] >= from);
  return { name, tenures: tenures.filter(({ until }) => !until || until >= from), openings: openings.filter(isSeen) };
}

function cardsChart({ cards, now }, width, from, to) {
  const title = "Holders of each GPU";
  if (cards.length === 0) return null;
  const LEVEL = 17;
  const days = cards.map((day) => dayWithin(day, from, to));
  const rows = days.map((day) => ({ name: day.name, ...stripesOf(day, now) }));
  for (const row of rows) row.height = row.levels * LEVEL + 6;
  const frame = frameWithRows(width, rows);
  const xOf = frame.timeAxis(from, to);
  for (const row of rows) row.stripes = row.stripes.filter((stripe) => stripe.to >= from && stripe.from <= to);
  const { hueOf, legend } = paletteOf(new Map(rows.flatMap((row) => row.stripes).map(({ job, who }) => [job, who])));
  for (const row of rows) {
    frame.fill("track", [[frame.left, row.y, frame.right, row.y + row.heldLevels * LEVEL - 2]]);
    for (const stripe of row.stripes) {
      const x = xOf(stripe.from);
      stripe.box = { x, y: row.y + stripe.level * LEVEL, width: Math.max(xOf(stripe.to) - x, 2), height: LEVEL - 2 };
      frame.marks.push(svg("rect", { class: hueOf(stripe.job) + (stripe.isWindow ? " window" : ""), rx: 2, ...stripe.box }));
    }
  }
  if (now < to) frame.marks.push(svg("line", { class: "now", x1: xOf(now), x2: xOf(now), y1: 0, y2: frame.bottom }));
  const probe = (x, y) => {
    const row = rows.findLast((each) => each.y <= y);
    const stripe = row?.stripes.findLast(({ box }) => (
      x >= box.x - 2 && x <= box.x + box.width + 2 && y >= box.y && y <= box.y + LEVEL));
    return stripe && { box: stripe.box, lines: [row.name, swatch(hueOf(stripe.job), stripe.who), ...stripe.lines] };
  };
  const note = days.some((day) => day.openings.length > 0) && "dashed boxes are the windows in which a job may run";
  return card({ title, note, legend }, frame.finish(title, probe));
}

