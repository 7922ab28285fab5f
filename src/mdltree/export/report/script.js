// The page contains every view and every diagram. These handlers only select the visible ones.
function showLinkedDiagram() {
  const diagram = document.getElementById(location.hash.slice(1) || "node-0");
  if (!diagram?.matches("figure")) return;
  const container = diagram.parentElement;
  const isInHiddenView = !container.offsetParent;
  if (isInHiddenView) document.querySelector(`input[value="${container.dataset.views}"]`).click();
  container.querySelector(".current").classList.remove("current");
  diagram.classList.add("current");
  if (location.hash) diagram.scrollIntoView();
}

addEventListener("hashchange", showLinkedDiagram);
addEventListener("change", ({ target }) => {
  if (target.name === "view") document.body.dataset.view = target.value;
});
addEventListener("click", ({ target }) => {
  if (target.matches(".show-all")) target.parentElement.classList.remove("truncated");
});
showLinkedDiagram();
