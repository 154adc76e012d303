"use strict";
// The table is complete without this script, which only hides, reorders and copies its rows.
// The view is kept after the # of the address, so that Back, a reload and a link all restore it.
const form = document.getElementById("filters");
if (form) {
  const [body, list, chosen, tray, count, papers] = ["entries", "list", "chosen", "tray", "count", "papers"]
    .map((id) => document.getElementById(id));
  const { search, view, verdict, track, paper, tag, sort } = form.elements;
  const verdicts = [...verdict.options].map((option) => option.value);
  const headings = [...papers.content.children];
  // Accents, punctuation and z for s do not count: "warmup" finds "warm-up", and "layer_norm" "LayerNorm".
  const fold = (text) => text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}\s]/gu, "").replaceAll("z", "s");
  const finder = (word) => {
    const spaced = new RegExp(`\\b${[...word].join("\\s*")}`); // "layernorm" also finds "layer norm"
    return (text) => text.includes(word) || spaced.test(text);
  };
  const add = (parent, name, ...children) => {
    const element = parent.appendChild(document.createElement(name));
    element.append(...children);
    return element;
  };
  const addMark = (parent, name, attributes) => {
    const mark = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", name));
    for (const [key, value] of Object.entries(attributes)) mark.setAttribute(key, value);
    return mark;
  };

  const entries = [...body.rows].map((row, age) => {
    const title = row.querySelector(".title");
    const box = Object.assign(add(row.cells[0], "input"), { type: "checkbox" });
    box.setAttribute("aria-label", `Choose ${title.textContent}`);
    const results = [...row.querySelectorAll(".result")].map((line) => {
      const shares = line.dataset.shares.split(" ").filter(Boolean).map(Number);
      const gain = shares.length ? shares[0] * ("higher" in line.dataset ? 1 : -1) : -1e300;
      return { ...line.dataset, line, shares, gain, where: line.children[1] };
    });
    const tags = [...row.querySelectorAll(".chip")].map((chip) => chip.textContent);
    const text = fold(`${row.textContent} ${row.dataset.paper} ${row.dataset.text}`);
    return { ...row.dataset, row, age, title, box, results, tags, text };
  });
  const edits = [...document.querySelectorAll(".edits li")]
    .map((item) => ({ item, text: fold(`${item.textContent} ${item.dataset.text}`) }));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const orders = {
    "": () => 0,
    title: (a, b) => collator.compare(a.title.textContent, b.title.textContent),
    verdict: (a, b) => a.rank - b.rank,
    gain: (a, b) => b.gain - a.gain,
    attempts: (a, b) => b.attempts - a.attempts,
  };

  const ticked = () => entries.filter((entry) => entry.box.checked);
  const address = (changes = {}, ideas = ticked()) => {
    const values = Object.entries({ ...Object.fromEntries(new FormData(form)), ...changes });
    const pairs = [...values.filter(([, value]) => value), ...ideas.map((e) => ["idea", e.name])];
    return `#${new URLSearchParams(pairs)}`;
  };
  const matches = (result) =>
    (!verdict.value || result.verdict === verdict.value) && (!track.value || result.track === track.value);

  // An idea is shown with all its verdicts, so that no filter hides where it failed.
  const showList = () => {
    const finders = fold(search.value).split(/\s+/).filter(Boolean).map(finder);
    const isFound = (text) => finders.every((finds) => finds(text));
    for (const entry of entries) {
      const found = entry.results.filter(matches);
      for (const result of entry.results) result.line.classList.toggle("aside", !matches(result));
      entry.rank = Math.min(verdicts.length, ...found.map((r) => verdicts.indexOf(r.verdict)));
      entry.gain = Math.max(-1e300, ...found.map((result) => result.gain));
      entry.row.hidden = !(
        found.length &&
        isFound(entry.text) &&
        (!paper.value || entry.paper === paper.value) &&
        (!tag.value || entry.tags.includes(tag.value))
      );
    }
    const sorted = [...entries].sort((a, b) => orders[sort.value](a, b) || a.age - b.age);
    const under = (heading) => {
      const own = sorted.filter((entry) => entry.paper === heading.dataset.paper);
      heading.hidden = own.every((entry) => entry.row.hidden);
      return [heading, ...own.map((entry) => entry.row)];
    };
    const rows = view.value === "paper" ? headings.flatMap(under) : sorted.map((entry) => entry.row);
    const present = [...body.rows];
    if (rows.length !== present.length || rows.some((row, index) => row !== present[index])) {
      body.replaceChildren();
      for (const row of rows) body.append(row);
    }
    const shown = entries.filter((entry) => !entry.row.hidden).length;
    const isSearch = finders.length > 0;
    for (const { item, text } of edits) item.hidden = !(isSearch && isFound(text));
    const found = edits.filter(({ item }) => !item.hidden).length;
    if (found) return `Showing ${shown} of ${entries.length} ideas, and ${found} of ${edits.length} edits.`;
    if (!entries.length) return isSearch ? "No edit matches." : "";
    return shown ? `Showing ${shown} of ${entries.length}.` : "No idea matches. Clear the search or a filter.";
  };

  const addInterval = (parent, { shares: [effect, low = effect, high = effect], verdict }, reach) => {
    const x = (share) => `${50 + 50 * Math.max(-1, Math.min(1, share / reach))}%`;
    const svg = addMark(parent, "svg", { height: 20, class: verdict, "aria-hidden": true });
    addMark(svg, "line", { class: "grid", x2: "100%", y1: 10, y2: 10 });
    addMark(svg, "line", { class: "zero", x1: x(0), x2: x(0), y2: 20 });
    addMark(svg, "line", { class: "interval", x1: x(low), x2: x(high), y1: 10, y2: 10 });
    addMark(svg, "circle", { class: "estimate", cx: x(effect), cy: 10, r: 4.5 });
  };

  const showChosen = (ideas) => {
    chosen.replaceChildren();
    if (ideas.length < 2) return "Tick two or more ideas in the view by idea or by paper.";
    const results = ideas.flatMap((idea) => idea.results);
    const baselines = [...new Set(results.map((result) => result.baseline).filter(Boolean))];
    if (baselines.length > 1) {
      const text = `The baselines differ, so not all these effects can be compared: ${baselines.join("; ")}.`;
      add(chosen, "p", text).className = "notice";
    }
    // An inconclusive study's interval may be so wide that it would flatten all the others.
    const widest = (some) => Math.max(0, ...some.flatMap((result) => result.shares.map(Math.abs)));
    const reach = widest(results.filter((result) => result.verdict !== "inconclusive")) || widest(results) || 1;
    const table = add(chosen, "table");
    add(add(table, "thead"), "tr", ...ideas.map((idea) => add(table, "th", idea.title.cloneNode(true))));
    const places = new Map(results.map((result) => [result.place, result.where]));
    const met = (name) => ideas.filter((idea) => idea.results.some((r) => r.place === name)).length;
    for (const [name, where] of [...places].sort(([a], [b]) => met(b) - met(a))) {
      const isHere = (result) => result.place === name;
      const group = add(table, "tbody");
      add(add(group, "tr"), "th", where.cloneNode(true)).colSpan = ideas.length;
      group.querySelector(".against")?.remove();
      const row = add(group, "tr");
      for (const here of ideas.map((idea) => idea.results.filter(isHere))) {
        const cell = add(row, "td", here.length ? "" : "not studied");
        for (const result of here) {
          const copy = cell.appendChild(result.line.cloneNode(true));
          copy.classList.remove("aside");
          copy.children[1].replaceChildren();
          if (result.shares.length) addInterval(copy.children[1], result, reach);
          if (result.baseline && baselines.length > 1) add(copy.children[2], "small", `against ${result.baseline}`);
        }
      }
    }
    const end = `${Number((100 * reach).toPrecision(3))}%`;
    return `All intervals share one scale, from −${end} to +${end}, with a bar at zero. What lies beyond is drawn at the edge. Each idea was tested against its baseline only, so this is not a ranking.`;
  };

  const show = () => {
    const ideas = ticked();
    list.hidden = view.value === "chosen";
    chosen.hidden = !list.hidden;
    for (const control of form.elements) control.parentNode.hidden = list.hidden && control !== view;
    count.textContent = list.hidden ? showChosen(ideas) : showList();
    const [open, clear] = tray.children;
    tray.hidden = list.hidden || !ideas.length;
    open.textContent = ideas.length > 1 ? `Show ${ideas.length} side by side` : "Tick another idea";
    open.href = address(ideas.length > 1 ? { view: "chosen" } : {});
    clear.href = address({}, []);
    remember();
  };

  // Other pages link here as "#back", which stands for the view that the reader left.
  const remembered = (use) => {
    try {
      return use(localStorage, `holdsup ${location.pathname}`);
    } catch {
      return null; // a browser may forbid storage
    }
  };
  const remember = () => remembered((storage, key) => storage.setItem(key, address()));

  const restore = () => {
    if (location.hash === "#back") {
      history.replaceState(null, "", remembered((storage, key) => storage.getItem(key)) ?? "#");
    }
    const given = new URLSearchParams(location.hash.slice(1));
    for (const control of form.elements) {
      control.value = given.get(control.name) ?? "";
      if (control.selectedIndex < 0) control.selectedIndex = 0; // a link from before a rebuild
    }
    for (const entry of entries) entry.box.checked = given.getAll("idea").includes(entry.name);
    show();
  };

  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("input", () => {
    show();
    history.replaceState(null, "", address());
  });
  tray.lastElementChild.addEventListener("click", (event) => {
    event.preventDefault(); // a bare # would scroll to the top
    history.replaceState(null, "", event.target.href);
    restore();
  });
  addEventListener("hashchange", () => {
    restore();
    if (list.hidden) form.scrollIntoView();
  });
  addEventListener("pagehide", remember); // another tab may have shown another view since
  restore();
}
