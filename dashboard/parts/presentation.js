// Enlarges the type, and folds the sidebar away when a presentation begins. The speaker can still open it.
const FOLD = '[data-testid="stSidebar"][data-collapsed="false"] [data-testid="stSidebarCollapseButton"] button';
const UNFOLD = '[data-testid="stExpandSidebarButton"]';
const FOLDED = "permlab-folded-the-sidebar";  // Streamlit remembers a folded sidebar across visits, so this does too

export default function ({ data }) {
  const root = document.documentElement;
  root.style.setProperty("font-size", `${100 * data.zoom}%`, "important");
  if (root.dataset.presenting === String(data.presenting)) return;
  root.dataset.presenting = data.presenting;
  window.permlabSidebarWatch?.disconnect();
  if (data.presenting) pressOnceShown(FOLD, () => localStorage.setItem(FOLDED, "yes"));
  else if (localStorage.getItem(FOLDED)) pressOnceShown(UNFOLD, () => localStorage.removeItem(FOLDED));
}

// A page without a sidebar has no such button, so the press may have to wait for the next page.
function pressOnceShown(selector, done) {
  const attempt = () => {
    const button = document.querySelector(selector);
    if (!button) return;
    window.permlabSidebarWatch.disconnect();
    button.click();
    done();
  };
  window.permlabSidebarWatch = new MutationObserver(attempt);
  window.permlabSidebarWatch.observe(document.body, { childList: true, subtree: true });
  attempt();
}
