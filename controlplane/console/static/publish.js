// Suggests the chosen connection's topics, asks before a tombstone, and brings the result into view.
"use strict";

(() => {
  const form = document.getElementById("publish");
  if (!form) return;
  const { connection, tombstone } = form.elements;

  async function suggest() {
    const chosen = connection.value;
    // Without suggestions, a topic can still be typed.
    const names = await fetch(`${form.dataset.topics}?connection=${encodeURIComponent(chosen)}`).then((answer) => answer.json()).catch(() => []);
    if (chosen === connection.value) document.getElementById("topics").replaceChildren(...names.map((name) => new Option(name)));
  }
  if (form.dataset.topics) {
    connection.addEventListener("change", suggest);
    suggest();
  }

  document.addEventListener("millrace:update", () => document.querySelector("#result .notice")?.scrollIntoView({ block: "nearest" }));
  form.addEventListener("submit", () => {
    if (tombstone.checked) form.dataset.confirm = "A tombstone removes its key from a compacted topic.";
    else delete form.dataset.confirm;
  });
})();
