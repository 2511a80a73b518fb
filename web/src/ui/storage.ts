// Settings that outlive the page. A browser that forbids storage forgets them on a reload.

export function recall(name: string): string {
  try {
    return localStorage.getItem(`berth.${name}`) ?? "";
  } catch {
    return "";
  }
}

export function remember(name: string, value: string): void {
  try {
    if (value) localStorage.setItem(`berth.${name}`, value);
    else localStorage.removeItem(`berth.${name}`);
  } catch {
    // The caller holds the value too.
  }
}
