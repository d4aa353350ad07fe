// Some browsers keep a whole page for Back, although it was sent with no-store. It may then show
// what its reader can no longer see, or hold a form whose values are out of date.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.body.replaceChildren();
  location.reload();
});
