// Building the page. Strings only ever become text nodes, so users' text cannot become markup.

/** el("td.number.wide", "12") or el("a", {href}, ...children). */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

/** Each column is [title, classes, function of a row]. */
function table(columns, rows) {
  const head = el("tr", columns.map(([title, classes]) => el(`th.${classes}`, title)));
  const line = (row) => el("tr", columns.map(([, classes, cell]) => el(`td.${classes}`, cell(row))));
  return el("div.scroll", el("table", el("thead", head), el("tbody", rows.map(line))));
}

function bar(fraction, kind) {
  const fill = el("div");
  fill.style.width = `${Math.min(1, fraction) * 100}%`;
  return el(`div.bar.${kind}`, { role: "img", ariaLabel: `${Math.round(fraction * 100)}%` }, fill);
}

function badge(state) {
  return el(`span.state.${state.replace(" ", "-")}`, state);
}

/**
 * A part of the page that `show(data)` redraws only if the data has changed, so that selections and
 * clicks survive a refresh. It is hidden while `render` returns nothing.
 */
function panel(spec, render) {
  const node = el(spec, { hidden: true });
  let shown;
  node.show = (data) => {
    const key = JSON.stringify(data);
    if (key === shown) return;
    shown = key;
    const scrollers = () => [...node.querySelectorAll(".scroll, pre")];
    const places = scrollers().map((box) => [box.scrollLeft, box.scrollTop]);
    const children = render(data);
    node.hidden = !children;
    node.replaceChildren(...(children || []).flat().filter(Boolean));
    scrollers().forEach((box, i) => places[i] && box.scrollTo(...places[i]));
  };
  return node;
}
