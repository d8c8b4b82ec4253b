// Puts a search field above the table of docs/atlas.md. A row stays if it holds every word that was typed.
const atlas = document.querySelector("#all-models ~ * table, #all-models ~ table");
if (atlas) {
  const field = Object.assign(document.createElement("input"), {
    type: "search",
    className: "atlas-search",
    placeholder: "Search, as in: llama packed",
    ariaLabel: "Search the atlas",
  });
  const count = Object.assign(document.createElement("span"), { role: "status" });
  const rows = [...atlas.tBodies[0].rows].map((row) => [row, row.textContent.toLowerCase()]);

  const filter = () => {
    const words = field.value.toLowerCase().split(/\s+/);
    for (const [row, text] of rows) row.hidden = !words.every((word) => text.includes(word));
    count.textContent = `${rows.filter(([row]) => !row.hidden).length} of ${rows.length} rows`;
  };
  field.addEventListener("input", filter);
  filter();
  document.getElementById("all-models").after(field, count);
}
