// Puts the parts together: once for a report, and over and over for a dashboard.

const TABS = ["Overview", "Jobs", "Workers", "GPUs", "Queues", "Failures"];
const SPANS = [["Hour", "3600"], ["Day", "86400"], ["Whole run", "0"]];
const REFRESH_INTERVAL = SECOND;
const LONGEST_ANSWER = 10 * SECOND;
const NARROWEST_CHART = 160; // A page in a hidden frame has no width, and an axis needs some.

const header = document.querySelector("header");
const main = document.querySelector("main");

// The room inside each of so many cards that stand side by side. The style sheet has these sizes.
function innerWidthOf(cards) {
  const across = matchMedia("(max-width: 899px)").matches ? 1 : cards;
  return Math.max(Math.floor((main.clientWidth - 40 - 16 * (across - 1)) / across) - 34, NARROWEST_CHART);
}

function rowOf(data, ...charts) {
  return html("div", { class: "row" }, charts.map((chart) => chart(data, innerWidthOf(charts.length))));
}

function barOf(...parts) {
  return html("div", { class: "bar" }, html("h1", {}, "Towline"), parts);
}

class Report {
  constructor(data) {
    this.data = data;
    document.title = `Towline: run ${data.run}`;
  }

  draw() {
    const { data } = this;
    const [accounts, ...others] = data.sheets.map((sheet) => sheetOf(sheet));
    update(header, [barOf(`Report on run ${data.run}`,
      html("span", { class: "status faint" }, `${period(data.cardsFrom, data.cardsTo)} ${zoneOf(data.cardsTo)}`)),
    data.trouble && html("div", { class: "alert bad", role: "alert" }, data.trouble)]);
    update(main, [figuresOf(data), rowOf(data, throughputChart, utilizationChart, durationsChart), accounts,
      workersChart(data, innerWidthOf(1)), cardsChart(data, innerWidthOf(1), data.cardsFrom, data.cardsTo), others]);
  }
}

// What is shown stands behind the # of the address, so that links and the back button work.
class Dashboard {
  data = null;
  refusal = null;
  outage = null;
  round = 0;

  constructor() {
    addEventListener("hashchange", () => this.refresh());
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh());
    main.addEventListener("click", ({ target }) => {
      const row = target.closest("tr[data-opens]");
      if (row && !target.closest("a") && getSelection().isCollapsed) location.hash = row.dataset.opens;
    });
    this.refresh();
  }

  static route() {
    const chosen = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    return { tab: "overview", span: chosen.tab === "gpus" ? "86400" : "0", ...chosen };
  }

  static linkTo(changes) {
    const { open, ...kept } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    return `#${new URLSearchParams({ ...kept, ...changes })}`;
  }

  async ask(route) {
    const token = new URLSearchParams(location.search).get("token");
    try {
      const reply = await fetch(`data?${new URLSearchParams({ ...route, token })}`, { signal: AbortSignal.timeout(LONGEST_ANSWER) });
      if (reply.ok) return { data: await reply.json(), shown: route, refusal: null, outage: null };
      const text = await reply.text();
      if (reply.status === 404) return { shown: route, refusal: text, outage: null };
      return { outage: reply.status === 403 ? text : `Reconnecting: ${text}` };
    } catch {
      return { outage: "Reconnecting: the command towline dashboard --web has ended, or is out of reach." };
    }
  }

  // Of two rounds that overlap, only the later goes on.
  async refresh() {
    const round = ++this.round;
    const news = await this.ask(Dashboard.route());
    if (round !== this.round) return;
    const isNewPage = news.shown && news.shown.open !== this.shown?.open;
    Object.assign(this, news);
    // A task's output is read while the first answer is on its way.
    setTimeout(() => round === this.round && !document.hidden && this.refresh(), REFRESH_INTERVAL / (isNewPage ? 8 : 1));
    this.draw();
    if (isNewPage) scrollTo(0, 0);
  }

  status() {
    const { data, outage } = this;
    if (!data) return null;
    const text = data.isLive ? `Run ${data.run}, ${clockOf(data.now)}` : `Run ${data.run}, as of ${moment(data.now)}`;
    return html("span", { class: "status faint" }, data.isLive ? swatch(outage ? "warning" : "good", text) : text);
  }

  // Windows lie ahead, so with those it shows half as much of the future.
  cardsChart(span) {
    const { data } = this;
    const from = Math.max(span > 0 ? data.now - span : data.charts.from, data.cardsFrom);
    const hasWindows = data.cards.some((day) => day.openings.length > 0);
    const to = hasWindows ? Math.min(data.now + (data.now - from) / 2, data.cardsTo) : data.now;
    return cardsChart(data, innerWidthOf(1), from, to);
  }

  body() {
    const { data, refusal, shown } = this;
    if (refusal) return [card({ title: "Not found" }, emptiness(refusal))];
    if (!data) return [];
    const sheets = data.sheets.map((sheet) => sheetOf(sheet, (open) => Dashboard.linkTo({ open })));
    if (data.figures.length > 0) return [figuresOf(data), rowOf(data, throughputChart, utilizationChart), sheets];
    const charts = {
      jobs: () => rowOf(data, throughputChart, durationsChart),
      workers: () => workersChart(data, innerWidthOf(1)),
      gpus: () => this.cardsChart(shown.span * SECOND),
    };
    return [!shown.open && charts[shown.tab]?.(), sheets];
  }

  draw() {
    const route = Dashboard.route();
    const choice = (name, key, value) => (
      html("a", { href: Dashboard.linkTo({ [key]: value }), "aria-current": route[key] === value && "true" }, name));
    const hasCharts = !route.open && !["queues", "failures"].includes(route.tab);
    const alert = this.outage ?? this.data?.trouble;
    update(header, [
      barOf(html("nav", {}, TABS.map((name) => choice(name, "tab", name.toLowerCase()))), this.status(),
        hasCharts && html("div", { class: "spans" }, SPANS.map(([name, span]) => choice(name, "span", span)))),
      alert && html("div", { class: `alert ${this.outage ? "warning" : "bad"}`, role: "alert" }, alert)]);
    main.classList.toggle("stale", this.outage !== null);
    update(main, this.body());
    tooltip.refresh();
  }
}

const embedded = document.getElementById("data").textContent;
const page = embedded ? new Report(JSON.parse(embedded)) : new Dashboard();
page.draw();
addEventListener("resize", () => page.draw());
addEventListener("scroll", () => tooltip.refresh());
for (const event of ["pointermove", "pointerdown"]) {
  addEventListener(event, ({ clientX, clientY }) => tooltip.follow({ x: clientX, y: clientY }));
}
document.documentElement.addEventListener("mouseleave", () => tooltip.follow(null));
