// The page is whole without this. It adds the filters, and opens what a link points at.
const form = document.getElementById("filters");
const fields = form.elements;
const rows = [...document.querySelectorAll("tr[data-verdict]")];

function filter() {
  const words = fields.text.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    const chosen = (key) => ["", row.dataset[key]].includes(fields[key].value);
    row.hidden = !(["verdict", "level", "role"].every(chosen) && words.every((word) => text.includes(word)));
  }
  for (const section of document.querySelectorAll(".requirements tbody")) {
    section.hidden = !section.querySelector("tr[data-verdict]:not([hidden])");
  }
  fields.shown.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

function showOnly(verdict) {
  form.reset();
  fields.verdict.value = verdict;
  filter();
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
  if (rows.includes(target) && target.hidden) showOnly("");
}

form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link?.dataset.only) showOnly(link.dataset.only);
  else if (link) reveal(link.hash);
});
filter();
reveal(location.hash);
