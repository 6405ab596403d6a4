// Asks before a tombstone, and brings the result into view.
"use strict";

(() => {
  const form = document.getElementById("publish");
  if (!form) return;
  const { tombstone } = form.elements;

  document.addEventListener("millrace:update", () => document.querySelector("#result .notice")?.scrollIntoView({ block: "nearest" }));
  form.addEventListener("submit", () => {
    if (tombstone.checked) form.dataset.confirm = "A tombstone removes its key from a compacted topic.";
    else delete form.dataset.confirm;
  });
})();
