"use strict";
// Every page works without this file. It adds keys, copying, confirmations and live progress.

let leaving = false;
addEventListener("pageshow", () => { leaving = false; });

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (leaving || isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  [...document.querySelectorAll("[data-key]")].find((button) => button.dataset.key === event.key.toLowerCase())?.click();
});

document.addEventListener("submit", (event) => {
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

if (document.querySelector("[data-reload]")) setTimeout(() => leaving || location.reload(), 2000);

// The demo's link carries its key in the fragment, which no server or log sees.
const signIn = document.getElementById("sign-in");
if (signIn && location.hash && location.hostname === "127.0.0.1") {
  signIn.elements.key.value = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  signIn.submit();
}
