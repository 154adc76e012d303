"use strict";
// The table is complete without this script, which only hides and reorders its rows.
const form = document.getElementById("filters");
if (form) {
  const body = document.getElementById("entries");
  const { search, verdict, track, tag, sort } = form.elements;
  const verdicts = [...verdict.options].map((option) => option.value);
  const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

  const entries = [...body.rows].map((row, age) => ({
    row,
    age,
    title: row.querySelector("a").textContent,
    tags: [...row.querySelectorAll(".chip")].map((chip) => chip.textContent),
    text: fold(`${row.textContent} ${row.dataset.text}`),
    rank: verdicts.indexOf(row.dataset.verdict),
    gain: row.dataset.gain ? Number(row.dataset.gain) : -Number.MAX_VALUE,
    attempts: Number(row.dataset.attempts),
  }));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const orders = {
    newest: () => 0,
    title: (a, b) => collator.compare(a.title, b.title),
    verdict: (a, b) => a.rank - b.rank,
    gain: (a, b) => b.gain - a.gain,
    attempts: (a, b) => b.attempts - a.attempts,
  };
  let sortedBy = "newest";

  const update = () => {
    const words = fold(search.value).split(/\s+/);
    let shown = 0;
    for (const { row, tags, text } of entries) {
      row.hidden = !(
        words.every((word) => text.includes(word)) &&
        (!verdict.value || row.dataset.verdict === verdict.value) &&
        (!track.value || row.dataset.track === track.value) &&
        (!tag.value || tags.includes(tag.value))
      );
      shown += !row.hidden;
    }
    if (sort.value !== sortedBy) {
      sortedBy = sort.value;
      entries.sort((a, b) => orders[sortedBy](a, b) || a.age - b.age);
      body.replaceChildren();
      for (const { row } of entries) body.append(row);
    }
    document.getElementById("count").textContent = shown
      ? `Showing ${shown} of ${entries.length}.`
      : "No idea matches. Clear the search or a filter.";
  };

  form.hidden = false;
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  // On the way back from a card, the browser restores the controls without an input event.
  addEventListener("pageshow", () => setTimeout(update));
}
