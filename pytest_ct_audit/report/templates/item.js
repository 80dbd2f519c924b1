"use strict";

// Following a citation opens whatever folds it, and lights up that quote among the others.
function showTarget() {
  const name = location.hash.slice(1);
  const target = name && document.getElementById(name);
  for (const mark of document.querySelectorAll("mark")) {
    mark.classList.toggle("current", mark.dataset.for.split(" ").includes(name));
  }
  if (!target) return;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.scrollIntoView({ block: "center" });
  target.focus({ preventScroll: true });
}

async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
}

addEventListener("hashchange", showTarget);
addEventListener("load", showTarget);
addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  // A second click on the same citation changes no hash.
  if (target.closest("a")?.hash === location.hash) setTimeout(showTarget);
});
