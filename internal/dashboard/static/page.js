// Every page works without this. It keeps an open page true, and lets a proof be dropped on it.
"use strict";

const byID = (id) => document.getElementById(id);

function keepCurrent(button) {
  const interval = 5000, patience = 20000;
  let paused = false, confirmed = Date.now();

  // A page that no longer hears from the monitor must not go on looking well.
  function doubt(reason) {
    document.body.classList.toggle("outdated", reason !== "");
    byID("outdated").hidden = reason === "";
    if (reason !== "" && byID("outdated-reason").textContent !== reason) {
      byID("outdated-reason").textContent = reason;
      byID("announcer").textContent = reason;
      document.title = "Out of date · Rollcall";
    }
    if (reason === "") byID("outdated-reason").textContent = "";
  }

  function inUse(region) {
    const selection = getSelection();
    return region.contains(document.activeElement) || region.querySelector("details[open]") ||
      (!selection.isCollapsed && selection.containsNode(region, true));
  }

  function adopt(page) {
    const changed = page.body.dataset.state !== document.body.dataset.state;
    for (const region of document.querySelectorAll("[data-live]")) {
      const next = page.getElementById(region.id);
      if (next && !next.isEqualNode(region) && (changed || region.dataset.live === "always" || !inUse(region))) {
        region.replaceWith(next);
      }
    }
    if (changed) byID("announcer").textContent = document.body.dataset.state = page.body.dataset.state;
    document.title = page.title;
    byID("favicon").href = page.getElementById("favicon").getAttribute("href");
  }

  async function refresh() {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
      if (!response.ok) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (paused) return;
      adopt(page);
      confirmed = Date.now();
      doubt("");
    } catch {
      doubt("The monitor does not answer.");
    }
  }

  async function tick() {
    if (!paused) await refresh();
    setTimeout(tick, document.hidden ? 6 * interval : interval);
  }

  button.hidden = false;
  button.addEventListener("click", () => {
    paused = !paused;
    button.textContent = paused ? "Resume updates" : "Pause updates";
    if (paused) doubt("Updates are paused.");
    else refresh();
  });
  // Timers stand still while a machine sleeps.
  document.addEventListener("visibilitychange", () => {
    if (document.hidden || paused || Date.now() - confirmed < patience) return;
    doubt("Asking the monitor again.");
    refresh();
  });
  setTimeout(tick, interval);
}

function acceptDrops(form) {
  const dragging = (on) => form.classList.toggle("dragging", on);
  document.addEventListener("dragover", (event) => { event.preventDefault(); dragging(true); });
  document.addEventListener("dragleave", () => dragging(false));
  document.addEventListener("drop", (event) => {
    dragging(false);
    // A file that is dropped on one of the inputs belongs to that input.
    if (event.target.type === "file") return;
    event.preventDefault();
    if (event.dataTransfer.files.length === 0) return;
    form.elements.proof.files = event.dataTransfer.files;
    form.requestSubmit();
  });
  // A browser shows no answer that comes while it is still sending, so the limit is checked here too.
  form.addEventListener("submit", (event) => {
    const files = [...form.querySelectorAll("input[type=file]")].flatMap((input) => [...input.files]);
    const tooLarge = files.reduce((sum, file) => sum + file.size, 0) > Number(form.dataset.limit);
    byID("too-large").hidden = !tooLarge;
    if (tooLarge) event.preventDefault();
  });
}

if (byID("pause")) keepCurrent(byID("pause"));
if (byID("proof-form")) acceptDrops(byID("proof-form"));
