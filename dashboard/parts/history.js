// Hands the snapshots of a run to the permutohedron, which is drawn before they are ready. See explorer.py.
export default function ({ data }) {
  window.permlabHistory = data;
  for (const element of document.querySelectorAll(".permlab-explorer")) element.update?.();
}
