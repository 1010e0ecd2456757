// Follows links between pages without a reload, by firing the popstate event that Streamlit handles.
if (!window.toolgaugeLinks) {
  window.toolgaugeLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest?.(".tg a[href]");
    if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (!link.classList.contains("keep-scroll")) document.querySelector(".stMain")?.scrollTo(0, 0);
    history.pushState({}, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
  });
}
