// The "Copy" button beside a shell line. Over plain HTTP there is no clipboard, so it only selects.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copyable button")) return;
  const code = target.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(code.textContent);
  target.textContent = target.dataset.copied;
});

// A double click sends a form once.
const sentAt = new WeakMap();
document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt.get(event.target) < 1500) event.preventDefault();
  else sentAt.set(event.target, event.timeStamp);
});

// A part that refreshes itself waits while someone is at it with the keyboard.
document.addEventListener("htmx:beforeRequest", (event) => {
  if (event.target.matches("#live:has(:focus-visible)")) event.preventDefault();
});

// Once the session has ended, a refresh is answered with the login page: go there.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (new URL(detail.xhr.responseURL).pathname === location.pathname) return;
  detail.shouldSwap = false;
  location.reload();
});
