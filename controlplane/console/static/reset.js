// A preview of other values than the form's must not be acted on.
"use strict";

document.getElementById("where").addEventListener("input", () => {
  document.getElementById("preview")?.remove();
  document.getElementById("no-preview").hidden = false;
});
