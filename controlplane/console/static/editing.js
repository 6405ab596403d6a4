// What the editors add to console.js:
//
//   data-guard="true|false"  on a form: leaving warns once it has been changed, or from the start
//   data-redraws             on a control: the editor is drawn again when it changes
//   data-clicks="id"         on a radio button: choosing it clicks that button
//   .rows                    always ends in a spare row
//   .source                  has line numbers, keeps indentation, and is checked as it is typed
"use strict";

(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const editor = () => document.getElementById("editor");
  const control = (name) => editor()?.querySelector(`[name="${CSS.escape(name)}"]`);

  // What has been typed since the editor was last sent, so that a slow answer does not undo it.
  const typedSince = new Map();
  let turn = control("turn")?.value;
  let changed = false;
  let leaving = false;

  const unsaved = () => changed || document.querySelector('[data-guard="true"]') !== null;

  addEventListener("beforeunload", (event) => {
    if (unsaved() && !leaving) event.preventDefault();
  });

  // On the window, this follows console.js, and so sees whether a dialog has held the form back.
  addEventListener("submit", ({ target, submitter }) => {
    if (!target.hasAttribute("data-guard") || document.querySelector("dialog[open]")) return;
    leaving = target !== editor() || ["save", "delete", "try"].includes(submitter?.value);
    typedSince.clear();
    stopChecking();
  });

  // A refused save that console.js could not show leaves the page as it was.
  new MutationObserver(() => (leaving = false)).observe(document.getElementById("offline"), { childList: true, subtree: true });

  document.addEventListener("millrace:update", () => {
    if (control("turn")?.value !== turn) {
      turn = control("turn").value;
      // Swapping changes the controls' attributes, which a control that has been typed in no longer follows.
      editor().reset();
      for (const [element, { name, value, checked }] of typedSince) {
        if (element.isConnected && element.name === name) Object.assign(element, { value, checked });
      }
      changed = typedSince.size > 0;
      leaving = false;
      editor().dispatchEvent(new Event("input", { bubbles: true }));
    }
    // On a narrow screen, a test's result is below its button.
    if (document.querySelector("[aria-busy]:is([value=test], [value=run], [value=access])") && !document.querySelector("#notices .bad")) {
      document.querySelector("#test:has(.badge), #result > *")?.scrollIntoView({ block: "nearest" });
    }
    draw();
  });

  function draw() {
    const note = document.getElementById("unsaved");
    if (note) note.hidden = !unsaved();
    for (const source of all(".source")) {
      const [gutter, text] = source.children;
      const count = text.value.split("\n").length;
      const faulty = all("[data-line]").filter((link) => link.dataset.in === text.name).map((link) => Number(link.dataset.line));
      while (gutter.childElementCount > count) gutter.lastChild.remove();
      for (let n = gutter.childElementCount + 1; n <= count; n++) gutter.appendChild(document.createElement("span")).textContent = n;
      all(".bad", gutter).forEach((line) => (line.className = ""));
      faulty.forEach((n) => gutter.children[n - 1]?.classList.add("bad"));
      gutter.scrollTop = text.scrollTop;
    }
  }

  document.addEventListener("scroll", ({ target }) => {
    if (target.matches?.(".source > textarea")) target.previousElementSibling.scrollTop = target.scrollTop;
  }, true);

  function edited(target) {
    changed = true;
    leaving = false;
    draw();
    if (target.closest("#editor") && document.querySelector("#beside > *")) {
      stopChecking();
      checkSoon = setTimeout(check, 400);
    }
  }

  document.addEventListener("input", ({ target }) => {
    if (target.dataset.clicks) document.getElementById(target.dataset.clicks).click();
    if (!target.form?.hasAttribute("data-guard")) return;
    typedSince.set(target, { name: target.name, value: target.value, checked: target.checked });
    const row = target.closest(".rows > :last-child");
    if (row) {
      row.after(row.cloneNode(true));
      all("input", row.nextSibling).forEach((input) => (input.value = ""));
    }
    edited(target);
    if (target.hasAttribute("data-redraws")) target.form.requestSubmit(target.form.querySelector("[value=redraw]"));
  });

  let checkSoon, checking;

  function stopChecking() {
    clearTimeout(checkSoon);
    checking?.abort();
  }

  // check renews the problems and the diagram, and leaves the controls alone.
  async function check() {
    const body = new URLSearchParams(new FormData(editor()));
    body.set("do", "check");
    checking = new AbortController();
    try {
      const response = await fetch(editor().getAttribute("action"), { method: "POST", body, signal: checking.signal });
      const beside = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("beside");
      if (beside) document.getElementById("beside").replaceWith(beside);
      draw();
    } catch {
      // Saving checks again, and says what is wrong.
    }
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.hasAttribute("data-remove")) {
      const rows = button.closest(".rows");
      button.parentElement.nextElementSibling.firstElementChild.focus();
      button.parentElement.remove();
      edited(rows);
    }
    if (button?.dataset.line) {
      const text = control(button.dataset.in), lines = text.value.split("\n"), index = button.dataset.line - 1;
      const start = lines.slice(0, index).reduce((sum, line) => sum + line.length + 1, 0);
      text.focus();
      text.setSelectionRange(start, start + (lines[index]?.length ?? 0));
      text.scrollTop = (index - 3) * parseFloat(getComputedStyle(text).lineHeight);
    }
  });

  document.addEventListener("keydown", (event) => {
    const text = event.target;
    if ((event.ctrlKey || event.metaKey) && event.key === "s" && control("turn")) {
      event.preventDefault();
      document.querySelector("#savebar [value=save]").click();
    } else if (event.key === "Enter" && !event.isComposing && text.matches(".source > textarea:not([readonly])")) {
      // Tab is left to move the focus. execCommand is the one way to insert text that can be undone.
      const line = text.value.slice(0, text.selectionStart).split("\n").pop();
      event.preventDefault();
      document.execCommand("insertText", false, "\n" + line.match(/^[ \t]*/)[0]);
    }
  });
})();
