// Values that last as long as the tab, or until its user signs out.

export const kept = (name) => JSON.parse(sessionStorage.getItem(name));

/** False if the tab's storage has no room for it. */
export function keep(name, value) {
  try {
    sessionStorage.setItem(name, JSON.stringify(value));
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
    return false;
  }
  return true;
}
