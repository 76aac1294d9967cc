// The image that this tab shows, kept in the browser so that it outlasts a reload.
// A browser that refuses storage loses only that.

const KEPT_MS = 24 * 3600 * 1000; // A closed tab can't clear its own away.

const done = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

async function images() {
  const opening = indexedDB.open("partwise");
  opening.onupgradeneeded = () => opening.result.createObjectStore("images");
  return (await done(opening)).transaction("images", "readwrite").objectStore("images");
}

// An image's key is the time when it was opened, which only its tab knows.
export async function keep(file) {
  const store = await images();
  store.delete(Number(sessionStorage.image ?? 0));
  await done(store.put(file, (sessionStorage.image = Date.now())));
}

export async function kept() {
  const store = await images();
  store.delete(IDBKeyRange.upperBound(Date.now() - KEPT_MS));
  return done(store.get(Number(sessionStorage.image ?? 0)));
}
