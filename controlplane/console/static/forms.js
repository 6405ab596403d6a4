// Sends forms in the background, so that a failure never costs what was typed. Its attributes:
//
//   data-swap="id id"         on a form or its button: those elements are taken from the answer, and the page stays
//   data-auto                 on a form: it is sent as its fields change
//   data-enter                on a form that posts: Enter in a field sends it. Elsewhere only a button does
//   data-single-line          on a textarea: only Shift+Enter makes a line break
//   data-confirm="Text"       on a form or its button: a dialog asks first; data-confirm-title replaces its title
//   data-confirm-list="name"  with that: the dialog lists the data-label of each checked box of the name, and {count} counts them
//   data-asks                 on a button in an answer: it is clicked at once, which opens its dialog
//   data-verdict="form id"    on an element: it gets data-stale once that form changes or is sent again
//   data-outcome="form id"    the same for the outcome of a write, which stays true until the form is sent again
//   data-keep="key"           on a control: its text outlasts the page, in this tab
//
// The form gets the event "millrace:sending", and "millrace:answer" before the answer is shown. The document gets "millrace:shown"
// afterwards, or "millrace:leaving" if the answer leads to another page. "millrace:answer" and "millrace:leaving" may be cancelled.
"use strict";

(() => {
  const { all, byId, load, take, update, holdRows, warn, requests } = millrace;
  const textOf = (fields) => String(new URLSearchParams(fields));

  // flights are the requests under way: {form, fields, ids, typed, ended}.
  const flights = new Set();
  addEventListener("pageshow", () => {
    flights.clear();
    all("button[aria-busy]").forEach((button) => button.removeAttribute("aria-busy"));
  });

  function outdate(form, kind = "verdict") {
    all(`[data-${kind}]`).filter((each) => each.dataset[kind] === form.getAttribute("id")).forEach((each) => (each.dataset.stale = ""));
  }

  function start(form, button, swapped) {
    const flight = { form, button, fields: new FormData(form, button), ids: swapped ?? ["content"], swaps: Boolean(swapped), typed: false };
    flights.add(flight);
    outdate(form);
    outdate(form, "outcome");
    form.dispatchEvent(new CustomEvent("millrace:sending", { detail: flight }));
    button?.setAttribute("aria-busy", "true");
    requests.sending++;
    flight.ended = send(flight)
      .catch(() => warn("Millrace did not answer. What you typed is still here. Check whether that was done before you try again."))
      .finally(() => {
        requests.sending--;
        // While the next page loads, a second click must not do the same again.
        if (flight.leaving) return;
        flights.delete(flight);
        button?.removeAttribute("aria-busy");
      });
  }

  // send reports whether the answer was a success.
  async function send(flight) {
    const { form, button, fields } = flight;
    const setting = (name) => button?.getAttribute("form" + name) ?? form.getAttribute(name);
    const url = new URL(setting("action") ?? location.pathname, location.href);
    const posts = setting("method") === "post";
    if (!posts) url.search = new URLSearchParams([...fields].filter(([, value]) => value !== ""));
    const turn = ++requests.latest;
    let answer = await load(url, posts ? { method: "POST", body: new URLSearchParams(fields), headers: { "Millrace-Script": "1" } } : {});
    if (!posts && turn !== requests.latest) return false;

    const next = answer.response.headers.get("Millrace-Location");
    const nextPath = next && new URL(next, location.href).pathname;
    if (answer.signedOut || nextPath === "/sign-in") {
      warn("Your session has ended, and nothing was sent. What you typed is still here.", next ?? answer.response.url);
      return false;
    }
    if (next && !(flight.swaps && nextPath === location.pathname)) {
      leave(flight, next);
      return false;
    }
    if (next) answer = await load(next);
    // A proxy's own page has no content.
    if (answer.page.getElementById("error") || !answer.page.getElementById("content")) {
      warn(answer.page.querySelector("#error p")?.textContent ?? `The answer was ${answer.response.status}. Check whether that was done before you try again.`);
      return false;
    }
    if (!form.isConnected) {
      // Another answer has replaced the form, and the user may have typed there since.
      if (button?.hasAttribute("data-confirm")) warn(answer.page.querySelector("#outcome, #notices .notice")?.textContent ?? "");
      return false;
    }
    if (!posts) history.replaceState(null, "", url);
    show(Object.assign(flight, { page: answer.page, ok: answer.response.ok }));
    return flight.ok;
  }

  function leave(flight, next) {
    if (document.dispatchEvent(new CustomEvent("millrace:leaving", { cancelable: true, detail: flight }))) {
      Object.assign(flight, { leaving: true, ids: [] });
      location.assign(next);
    } else {
      warn("Millrace has answered, so this page is out of date. It stays because it holds typing that was not sent.", next, "See the result in another tab.");
    }
  }

  function show(flight) {
    const { form, button, page } = flight;
    warn("");
    const notices = page.getElementById("notices");
    // A redraw that the page has asked for by itself leaves the last "Saved" in place.
    const kept = flight.ok && button?.hidden && !notices.hasChildNodes() ? all("#notices .toast") : [];
    byId("notices").replaceChildren(...notices.childNodes, ...kept);
    if (!form.dispatchEvent(new CustomEvent("millrace:answer", { bubbles: true, cancelable: true, detail: flight }))) return;

    const content = page.getElementById("content");
    if (content.dataset.page !== byId("content").dataset.page) {
      byId("content").replaceWith(content);
      document.title = page.title;
      scrollTo(0, 0);
      update();
    } else {
      holdRows(page);
      take(page, flight.ids);
      if (flight.ok && !flight.swaps && !flight.typed && !form.hasAttribute("data-auto")) form.reset();
      if (flight.typed) outdate(form);
    }
    document.dispatchEvent(new CustomEvent("millrace:shown", { detail: flight }));
    document.querySelector("#notices .bad")?.scrollIntoView({ block: "center" });
    if (button && !button.hidden) millrace.focusFault();
    if (!flight.ok) setTimeout(() => document.querySelector("[data-asks]")?.click());
  }

  // questionOf returns what a dialog shows, and the fields that a yes would send.
  function questionOf(form, button) {
    const asker = [button, form].find((element) => element?.hasAttribute("data-confirm"));
    if (!asker) return null;
    const verb = button?.textContent.trim() || button?.ariaLabel || "Go on";
    const items = all(`[name="${asker.dataset.confirmList}"]:checked`, form).map((box) => box.dataset.label);
    const count = `${items.length} ${asker.dataset.confirmList}${items.length === 1 ? "" : "s"}`;
    const title = asker.dataset.confirmTitle ?? verb + "?";
    return {
      verb, items, text: asker.dataset.confirm, title: items.length ? title.replace("{count}", count) : title,
      action: button?.formAction, fields: textOf(new FormData(form, button)),
    };
  }

  // agreed is the question that the user has just said yes to.
  let agreed = null;

  function ask(form, button, question) {
    const dialog = byId("confirm");
    byId("confirm-changed").hidden = agreed === null;
    byId("confirm-title").textContent = question.title;
    byId("confirm-text").textContent = question.text;
    byId("confirm-list").replaceChildren(...question.items.map((item) => Object.assign(document.createElement("li"), { textContent: item })));
    byId("confirm-yes").textContent = question.verb;
    byId("confirm-yes").className = button?.classList.contains("danger") ? "primary danger" : "primary";
    dialog.returnValue = "no";
    dialog.onclose = () => {
      if (dialog.returnValue !== "yes") return;
      if (!(button ?? form).isConnected) return warn("The page changed while you were asked, so nothing was done.");
      agreed = JSON.stringify(question);
      form.requestSubmit(button);
      agreed = null;
    };
    dialog.showModal();
  }

  // sendAfter presses a button again once an answer has replaced its form, unless that answer needs a look first.
  async function sendAfter(flight, form, button) {
    const name = () => button && button.name + "=" + button.value + " " + button.textContent;
    const pressed = name();
    if ((await flight.ended) && (button ?? form).isConnected && name() === pressed) form.requestSubmit(button);
  }

  document.addEventListener("submit", (event) => {
    const form = event.target, button = event.submitter;
    const swap = [button, form].find((element) => element?.hasAttribute("data-swap"))?.dataset.swap;
    if (!form.closest(".shell main") || (!swap && form.getAttribute("method") !== "post")) return;
    event.preventDefault();

    const fields = textOf(new FormData(form, button)), question = questionOf(form, button);
    const same = (flight) => flight.form === form && flight.button === button && textOf(flight.fields) === fields;
    if (form.getAttribute("method") === "post" && [...flights].some(same)) return;
    const replacing = [...flights].find((flight) => flight.ids.some((id) => byId(id)?.contains(form)));
    if (replacing && (question || form.hasAttribute("data-guard"))) return sendAfter(replacing, form, button);
    // A yes holds only for the very question that was shown.
    if (question && JSON.stringify(question) !== agreed) return ask(form, button, question);
    // If the user said yes and the button no longer asks, the page has changed under the dialog. Nothing is sent then.
    if (question || agreed === null) start(form, button, swap ? swap.split(" ") : null);
  });

  // The second click of a double click may come after the answer, or land on a dialog that the first has opened.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")?.type === "submit") event.preventDefault();
  });

  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    const wouldSend = event.target.matches(".shell form[method=post]:not([data-enter]) :is(input, select)");
    if (wouldSend || (event.target.hasAttribute("data-single-line") && !event.shiftKey)) event.preventDefault();
  });

  let typing;
  document.addEventListener("input", ({ target }) => {
    const form = target.closest("form");
    if (!form) return;
    for (const flight of flights) flight.typed ||= flight.form === form;
    outdate(form);
    form.querySelector(".question")?.remove();
    if (target.dataset.keep) sessionStorage.setItem(target.dataset.keep, target.value);
    // The browser itself would bring the ticks back by their places in the list, where other rows may stand by then.
    if (form.querySelector(".pick")) history.replaceState({ ticked: all(".pick:checked").map((box) => box.value) }, "");
    if (form.hasAttribute("data-auto")) {
      clearTimeout(typing);
      if (target.type === "search") typing = setTimeout(() => form.requestSubmit(), 200);
      else form.requestSubmit();
    }
  });

  all(".pick").forEach((box) => (box.checked = history.state?.ticked?.includes(box.value)));

  const restored = new WeakSet();
  document.addEventListener("millrace:update", () => {
    for (const control of all("[data-keep]").filter((each) => !restored.has(each))) {
      restored.add(control);
      control.value = sessionStorage.getItem(control.dataset.keep) ?? control.value;
    }
  });
  byId("sign-out")?.addEventListener("click", () => sessionStorage.clear());
})();
