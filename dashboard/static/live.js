// While a page is marked live, fetch it again and swap in whatever has changed.
const POLL_MS = 1000;

async function refresh() {
  const shown = document.querySelector("main");
  if (!shown.hasAttribute("data-live")) return;
  if (!document.hidden) {
    const notice = document.getElementById("offline");
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
      if (response.status >= 500) throw new Error(response.statusText);
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      if (!fresh.isEqualNode(shown)) swap(shown, fresh);
      notice.hidden = true;
    } catch {
      notice.hidden = false;
    }
  }
  setTimeout(refresh, POLL_MS);
}

// Keeps the keyboard's place and the tables' scroll positions.
function swap(shown, fresh) {
  const focused = shown.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const offsets = [...shown.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  shown.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, i) => (box.scrollLeft = offsets[i] ?? 0));
  [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

setTimeout(refresh, POLL_MS);
