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
async function load(place) {
  const address = new URL(place.dataset.load, location), { csrf, workspace } = document.querySelector(".account form[method=post]");
  address.searchParams.set("workspace", workspace.value);
  for (let failures = 0; failures < 3; await new Promise((resolve) => setTimeout(resolve, 2000))) {
    const response = await fetch(address, { headers: { "x-csrf-token": csrf.value } }).catch(Response.error);
    if (response.status === 200) return (place.outerHTML = await response.text());
    failures = response.ok ? 0 : failures + 1;
  }
  Object.assign(place, { hidden: false, className: "notice warn", textContent: "Part of this page could not be loaded. Reload it." });
}
(async () => {
  for (const place of document.querySelectorAll("[data-load]")) await load(place);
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
