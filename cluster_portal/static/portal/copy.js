// The "Copy" button beside a shell line. Over plain HTTP there is no clipboard, so it only selects.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copyable button")) return;
  const code = target.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(code.textContent);
  target.textContent = target.dataset.copied;
});
