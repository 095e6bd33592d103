"use strict";
// Every page works without this file. It adds keys, copying, confirmations, exports and what loads later.

let leaving = false;
addEventListener("pageshow", () => { leaving = false; });

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (leaving || isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  [...document.querySelectorAll("[data-key]")].find((button) => button.dataset.key === event.key.toLowerCase())?.click();
});

document.addEventListener("submit", (event) => {
  if (leaving) return event.preventDefault();
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  leaving = true;
  event.submitter?.setAttribute("aria-busy", "true");
});

document.addEventListener("click", async (event) => {
  if (!event.target.matches("[data-copy]")) return;
  const snippet = event.target.previousElementSibling;
  getSelection().selectAllChildren(snippet);
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(snippet.textContent);
    event.target.textContent = "Copied";
  }
});

// A response is limited in size, so a file comes in parts.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-download]")) return;
  const address = new URL(target.dataset.download, location), parts = [];
  for (const [name, value] of target.form ? new FormData(target.form) : []) address.searchParams.set(name, value);
  let response;
  target.disabled = true;
  do {
    response = await fetch(address, { redirect: "error" }).catch(() => Response.error());
    parts.push(await response.blob());
    address.searchParams.set("cursor", response.headers.get("x-next-cursor"));
  } while (response.ok && response.headers.has("x-next-cursor"));
  target.disabled = false;
  target.textContent = response.ok ? "Export CSV" : "The export failed. Try again";
  if (!response.ok) return;
  const download = response.headers.get("content-disposition").split('"')[1];
  Object.assign(document.createElement("a"), { download, href: URL.createObjectURL(new Blob(parts)) }).click();
});

// These parts of a page come later, one at a time. A reply without content means "not yet".
(async () => {
  for (const place of document.querySelectorAll("[data-load]")) {
    let response;
    while ((response = await fetch(place.dataset.load, { redirect: "error" }).catch(Response.error)).status === 204) {
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
    if (response.ok) place.outerHTML = await response.text();
  }
})();

const goOn = document.querySelector("[data-go-on]");
if (goOn) setTimeout(() => leaving || location.replace(goOn.href), 100);

if (document.querySelector("[data-reload]")) setTimeout(() => leaving || location.reload(), 2000);

// The demo's link carries its key in the fragment, which no server or log sees.
const signIn = document.getElementById("sign-in");
if (signIn && location.hash && location.hostname === "127.0.0.1") {
  signIn.elements.key.value = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  signIn.submit();
}
