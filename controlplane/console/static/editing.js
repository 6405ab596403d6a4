// What the editors add to forms.js:
//
//   data-guard="true|false"  on a form: leaving warns once it has been changed, or from the start
//   data-redraws             on a control: the editor is drawn again when it changes
//   data-clicks="id"         on a radio button: choosing it clicks that button
//   .rows                    always ends in a spare row
//   .source                  has line numbers, keeps indentation, and is checked as it is typed
"use strict";

(() => {
  const { all, byId } = millrace;
  const editor = () => byId("editor");
  const control = (name, form = editor()) => form?.querySelector(`[name="${CSS.escape(name)}"]`);
  const buttonFor = (value) => document.querySelector(`button[name=do][value=${value}]`);

  let changed = false;
  let leaving = false;

  const unsaved = () => changed || document.querySelector('[data-guard="true"]') !== null;

  addEventListener("beforeunload", (event) => {
    if (unsaved() && !leaving) event.preventDefault();
  });
  document.addEventListener("millrace:leaving", (event) => {
    leaving = event.detail.form.hasAttribute("data-guard") && !event.detail.typed;
    if (unsaved() && !leaving) event.preventDefault();
  });
  document.addEventListener("submit", ({ target }) => target === editor() && stopChecking());

  // An answer's controls and its hidden draft belong together: the next save takes whatever differs between them for the
  // user's change. Laying newer typing over an answer would therefore undo what the answer has merged in. So where the user has typed
  // on, the answer is dropped and asked for again. Only a save that succeeded leaves its draft, as the base of what follows.
  document.addEventListener("millrace:answer", (event) => {
    const { form, button, page, ok, typed, ended } = event.detail;
    if (form !== editor()) return;
    if (!typed) return noteCaret();
    event.preventDefault();
    const writes = ["save", "delete"].includes(button?.value) || button?.name === "agreed";
    if (writes && ok) {
      for (const name of ["base", "draft", "typed"]) control(name).value = control(name, page).value;
    }
    ended.then(() => form.requestSubmit(writes ? buttonFor(ok ? "redraw" : "review") : button));
  });

  let caret;

  const rowText = (row) => all("input, textarea", row).map((each) => each.value.trim()).join("\n");

  // noteCaret knows a row by its text, for an answer leaves out the empty ones.
  function noteCaret() {
    const focused = document.activeElement, row = focused.closest(".rows > *");
    caret = row && focused.name && { name: focused.name, text: rowText(row), range: [focused.selectionStart, focused.selectionEnd] };
  }

  function restoreCaret() {
    const same = caret && all(`.rows [name="${CSS.escape(caret.name)}"]`).find((each) => rowText(each.parentElement) === caret.text);
    same?.focus({ preventScroll: true });
    same?.setSelectionRange(...caret.range);
    caret = null;
  }

  document.addEventListener("millrace:shown", ({ detail: { form, button } }) => {
    if (["editor", "unsaved-edit"].includes(form.getAttribute("id"))) {
      // An answer changes the controls' attributes, which a control that has been typed in no longer follows.
      editor()?.reset();
      restoreCaret();
      changed = false;
      followTestPage();
      millrace.update();
    }
    // On a narrow screen, a test's result is below its button.
    if (["test", "run", "access"].includes(button?.value) && !document.querySelector("#notices .bad")) {
      document.querySelector("#test:has(.badge), #result > :not(.when-stale, input)")?.scrollIntoView({ block: "nearest" });
    }
  });
  document.addEventListener("millrace:update", draw);

  // The test of a draft is no page of its own, since only this one holds the draft. It has an entry in the history, so that Back leads to the editor.
  function followTestPage() {
    if (byId("unsaved-edit") && !history.state?.testing) history.pushState({ testing: true }, "");
    else if (editor() && history.state?.testing) history.back();
  }
  if (history.state?.testing) history.replaceState(null, "");
  addEventListener("popstate", ({ state }) => {
    if (state?.testing) editor()?.requestSubmit(buttonFor("try"));
    else byId("unsaved-edit")?.requestSubmit(buttonFor("redraw"));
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
    if (!target.closest("form")?.hasAttribute("data-guard")) return;
    const row = target.name && target.closest(".rows > :last-child");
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
      rows.dispatchEvent(new Event("input", { bubbles: true }));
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
    if ((event.ctrlKey || event.metaKey) && event.key === "s" && byId("savebar")) {
      event.preventDefault();
      if (!document.querySelector("dialog[open]")) buttonFor("save").click();
    } else if (event.key === "Enter" && !event.isComposing && text.matches(".source > textarea:not([readonly])")) {
      // Tab is left to move the focus. execCommand is the one way to insert text that can be undone.
      const line = text.value.slice(0, text.selectionStart).split("\n").pop();
      event.preventDefault();
      document.execCommand("insertText", false, "\n" + line.match(/^[ \t]*/)[0]);
    }
  });
})();
