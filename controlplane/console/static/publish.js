// Asks before a tombstone and before the same event again, and brings the result into view.
"use strict";

(() => {
  const form = document.getElementById("publish");
  if (!form) return;
  const fields = (data) => String(new URLSearchParams(data));
  let published;

  document.addEventListener("millrace:shown", ({ detail }) => {
    if (document.querySelector("#result :is(.good, .warn)")) published = fields(detail.fields);
    document.querySelector("#result .notice")?.scrollIntoView({ block: "nearest" });
  });
  form.addEventListener("submit", () => {
    const reasons = [
      fields(new FormData(form)) === published && "You have just sent this very event, and this writes it a second time.",
      form.elements.tombstone.checked && "A tombstone removes its key from a compacted topic.",
      form.dataset.protected,
    ].filter(Boolean);
    if (reasons.length) form.dataset.confirm = reasons.join(" ");
    else delete form.dataset.confirm;
  });
})();
