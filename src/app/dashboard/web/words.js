// Numbers and times as people read them. Times are in milliseconds, and shown in the reader's zone.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

function number(value) {
  return value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

function shortNumber(value) {
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

function percent(part, whole) {
  const share = whole > 0 ? Math.min((100 * part) / whole, 100) : 0;
  return share > 0 && share < 1 ? "<1%" : `${Math.floor(share)}%`;
}

function duration(span) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [SECOND, "s"]];
  const [unit, name] = units.find(([size]) => span >= size) ?? [1, "ms"];
  return `${number(span / unit)} ${name}`;
}

function dateOf(time) {
  return new Date(time).toLocaleDateString("en", { month: "short", day: "numeric" });
}

function clockOf(time, hasSeconds = true) {
  return new Date(time).toTimeString().slice(0, hasSeconds ? 8 : 5);
}

function moment(time) {
  return `${dateOf(time)} ${clockOf(time)}`;
}

function period(from, to) {
  return `${moment(from)} to ${dateOf(from) === dateOf(to) ? clockOf(to) : moment(to)}`;
}

function zoneOf(time) {
  return new Date(time).toLocaleTimeString("en", { timeZoneName: "short" }).split(/\s/).pop();
}

function shortened(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

