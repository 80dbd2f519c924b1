"use strict";

// pytest-html sorts its table, and replaces it on every change. This adds filters and keyboard use on top.
(() => {
  const form = document.getElementById("filters");
  if (!form) return;
  const rows = () => [...document.querySelectorAll("#results-table > tbody:has(.col-result)")];
  const cell = (row, column) => row.querySelector(`.col-${column}`)?.textContent ?? "";
  const selects = [...form.querySelectorAll("select")];

  function apply() {
    const least = form.elements.score.value;
    const text = form.elements.text.value.toLowerCase();
    const all = rows();
    for (const row of all) {
      row.hidden = !(
        selects.every(({ name, value }) => !value || cell(row, name) === value) &&
        (least === "" || parseFloat(cell(row, "score")) >= Number(least)) &&
        (!text || row.rows[0].textContent.toLowerCase().includes(text))
      );
    }
    document.getElementById("shown").value = `${all.filter((row) => !row.hidden).length} of ${all.length} shown.`;
  }

  let sortedBy = null;
  function adopt() {
    for (const row of rows()) {
      if (cell(row, "result") === "XFailed" && row.querySelector("[data-ct]")) {
        row.querySelector(".col-result").textContent = "Waived";
      }
    }
    for (const heading of document.querySelectorAll("th.sortable")) {
      heading.tabIndex = 0;
      const order = heading.classList.contains("asc") ? "ascending" : heading.classList.contains("desc") && "descending";
      heading.ariaSort = order || "none";
    }
    sortedBy?.focus({ preventScroll: true });
    sortedBy = null;
    apply();
  }

  const scroller = Object.assign(document.createElement("div"), { className: "scroll items" });
  const table = document.getElementById("results-table");
  table.replaceWith(scroller);
  scroller.append(table);
  adopt();
  for (const select of selects) {
    const values = [...new Set(rows().map((row) => cell(row, select.name)))].filter(Boolean).sort();
    select.append(new Option("All", ""), ...values.map((value) => new Option(value, value)));
    select.disabled = !values.length;
  }
  new MutationObserver(adopt).observe(scroller, { childList: true });
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  scroller.addEventListener("keydown", (event) => {
    if (event.target.matches("th.sortable") && ["Enter", " "].includes(event.key)) {
      event.preventDefault();
      sortedBy = event.target;
      sortedBy.click();
    }
  });
  // Our rows have pages and no logs, so a click must not make pytest-html redraw the whole table.
  scroller.addEventListener("click", (event) => {
    if (event.target.closest("tbody")?.querySelector("[data-ct]")) event.stopPropagation();
  }, true);
})();
