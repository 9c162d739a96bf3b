// Tables and headline numbers. The program has chosen their words.

function figuresOf({ figures }) {
  return html("div", { class: "figures" }, figures.map(({ label, value, note, tone }) => (
    html("div", { class: "figure" },
      html("span", { class: "faint" }, label), html("b", { class: tone }, value), html("span", { class: "faint" }, note)))));
}

// One failure in a million is still to be seen.
function meterOf(shares) {
  const [width, height] = [110, 8];
  let end = 0;
  const parts = shares.filter((share) => share.fraction > 0).map(({ tone, fraction, isPale }) => {
    const length = Math.max(fraction * width, 2);
    const x = Math.min(end, width - 2);
    end = x + length;
    return svg("rect", { class: tone, x, width: length, height, opacity: isPale && 0.45 });
  });
  return svg("svg", { class: "meter", width, height, "aria-hidden": true }, svg("rect", { class: "track", width, height }), parts);
}

function cellOf({ text, tone = "plain", time, bar }, { fit }, link) {
  const words = time ? moment(time) : text;
  return html("td", { class: `${fit} ${tone}`, title: fit === "clipped" && words },
    bar && meterOf(bar), html(link ? "a" : "span", { href: link }, words));
}

// `linkTo` gives the address of a job or a task, where there are such pages.
function sheetOf({ title, note, ifEmpty, columns, rows }, linkTo) {
  if (rows.length === 0) return card({ title, note }, emptiness(ifEmpty));
  const hasHeadings = columns[0].heading !== "";
  const headings = hasHeadings && html("thead", {},
    html("tr", {}, columns.map(({ heading, fit }) => html("th", { class: fit }, heading))));
  const linked = Math.max(columns.findIndex((column) => column.isLink), 0);
  const body = rows.map(({ cells, opens }) => {
    const link = opens && linkTo?.(opens);
    return html("tr", { "data-opens": link }, cells.map((cell, at) => cellOf(cell, columns[at], at === linked && link)));
  });
  return card({ title, note }, html("div", { class: "scroll" },
    html("table", { class: !hasHeadings && "record" }, headings, html("tbody", {}, body))));
}

