// Charts of the whole cluster. Each takes the page's data and a width, and gives a card.

const CHART_HEIGHT = 150;
const OUTCOMES = [["good", "finished"], ["bad", "failed"]];

// Failures lie at the bottom, and are never too few to be seen.
function stackOutcomes(frame, yOf, bars) {
  const divide = (bar) => (bar.failed > 0 ? Math.min(yOf(bar.failed), frame.bottom - 2) : frame.bottom);
  const summit = (bar) => Math.min(yOf(bar.failed + bar.finished), divide(bar) - (bar.finished > 0 ? 1 : 0));
  frame.fill("good", bars.map((bar) => [bar.x1, summit(bar), bar.x2, divide(bar)]));
  frame.fill("bad", bars.map((bar) => [bar.x1, divide(bar), bar.x2, frame.bottom]));
}

function throughputChart({ charts }, width) {
  const { finished, failed } = charts.busy;
  const columns = columnsOf(charts).map((each) => ({ ...each, finished: finished[each.at], failed: failed[each.at] }));
  // A column that has only just begun would give a wild rate.
  if (columns.length > 1 && charts.to - columns.at(-1).from < charts.step / 2) {
    const last = columns.pop();
    const before = columns.at(-1);
    Object.assign(before, { to: last.to, finished: before.finished + last.finished, failed: before.failed + last.failed });
  }
  const peak = Math.max(...columns.map((each) => (each.finished + each.failed) / (each.to - each.from || 1)));
  const units = [[SECOND, "second"], [MINUTE, "minute"], [HOUR, "hour"]];
  const [unit, unitName] = units.find(([size]) => peak * size >= 2) ?? units[peak > 0 ? 2 : 1];
  const rate = (column, outcome) => (column[outcome] * unit) / (column.to - column.from || 1);

  const frame = new Frame(width, CHART_HEIGHT);
  const xOf = frame.timeAxis(charts.from, charts.to);
  const yOf = frame.valueAxis(peak * unit, `Tasks per ${unitName}`);
  stackOutcomes(frame, yOf, columns.map((each) => (
    { x1: xOf(each.from), x2: xOf(each.to), finished: rate(each, "finished"), failed: rate(each, "failed") })));
  const probe = (x) => {
    const column = columns.find((each) => frame.timeAt(x) <= each.to);
    return column && {
      box: frame.column(xOf(column.from), xOf(column.to)),
      lines: [period(column.from, column.to), ...OUTCOMES.map(([tone, outcome]) => (
        swatch(tone, `${number(column[outcome])} ${outcome}, ${number(rate(column, outcome))} per ${unitName}`)))],
    };
  };
  return card({ title: "Throughput", legend: OUTCOMES, isPart: true }, frame.finish("Throughput", probe));
}

function utilizationChart({ charts }, width) {
  const { offered } = charts;
  const busy = charts.busy.cpus;
  const columns = columnsOf(charts);
  const frame = new Frame(width, CHART_HEIGHT);
  const xOf = frame.timeAxis(charts.from, charts.to);
  const yOf = frame.valueAxis(Math.max(...offered, ...busy), "Cpus", 1);
  for (const [tone, values] of [["track", offered], ["busy", busy]]) {
    frame.fill(tone, columns.map(({ at, from, to }) => [xOf(from), yOf(values[at]), xOf(to), frame.bottom]));
  }
  const probe = (x) => {
    const column = columns.find((each) => frame.timeAt(x) <= each.to);
    if (!column) return null;
    const { at, from, to } = column;
    return {
      box: frame.column(xOf(from), xOf(to)),
      lines: [period(from, to),
        swatch("busy", `${number(busy[at])} cpus busy (${percent(busy[at], offered[at])})`),
        swatch("track", `${number(Math.max(offered[at] - busy[at], 0))} idle`)],
    };
  };
  const area = (values) => sum(columns.map(({ at, from, to }) => values[at] * (to - from)));
  const note = area(offered) > 0 && `${percent(area(busy), area(offered))} on average`;
  return card({ title: "Utilization", note, legend: [["busy", "busy"], ["track", "idle"]], isPart: true },
    frame.finish("Utilization", probe));
}

function durationsChart({ charts }, width) {
  const { bounds, finished, failed } = charts.durations;
  const heading = { title: "Task durations", note: "whole run", legend: OUTCOMES, isPart: true };
  const counts = finished.map((count, at) => count + failed[at]);
  if (sum(counts) === 0) return card(heading, emptiness("No task has ended yet."));
  const first = Math.max(counts.findIndex(Boolean) - 1, 0);
  const end = Math.min(counts.findLastIndex(Boolean) + 2, counts.length);

  const frame = new Frame(width, CHART_HEIGHT);
  const barWidth = (frame.right - frame.left) / (end - first);
  const xOf = (at) => frame.left + (at - first) * barWidth;
  for (let at = first; at < end; at += Math.ceil(50 / barWidth)) frame.tick(xOf(at), at > 0 ? duration(bounds[at - 1]) : "0");
  frame.nameBelow("Duration");
  const bars = counts.slice(first, end).map((_, shift) => first + shift).map((at) => (
    { at, x1: xOf(at) + 1, x2: xOf(at + 1) - 1, finished: finished[at], failed: failed[at] }));
  stackOutcomes(frame, frame.valueAxis(Math.max(...counts), "Tasks", 1), bars);
  const probe = (x) => {
    const bar = bars[Math.floor((x - frame.left) / barWidth)];
    if (!bar) return null;
    const shortest = bar.at > 0 ? duration(bounds[bar.at - 1]) : "0";
    return {
      box: frame.column(bar.x1, bar.x2),
      lines: [bar.at < bounds.length ? `${shortest} to ${duration(bounds[bar.at])}` : `Over ${shortest}`,
        ...OUTCOMES.map(([tone, outcome]) => swatch(tone, `${number(bar[outcome])} ${outcome}`)),
        `${percent(counts[bar.at], sum(counts))} of all`],
    };
  };
  return card(heading, frame.finish("Task durations", probe));
}

