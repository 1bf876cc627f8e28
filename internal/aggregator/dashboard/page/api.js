// The token travels only in a header. It lives in this tab's storage, and leaves the address bar at once.

const tokenKey = "hushgram-token";

export const signedOut = new EventTarget();
export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);

export async function get(path, query = {}, signal = undefined) {
  const response = await fetch(`api/v1/${path}?${new URLSearchParams(query)}`, {
    headers: { Authorization: `Bearer ${encodeURI(sessionStorage.getItem(tokenKey))}` },
    signal,
  });
  if (response.ok) return response;
  if (response.status === 401) {
    sessionStorage.removeItem(tokenKey);
    signedOut.dispatchEvent(new Event("refused"));
  }
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.error ?? `the server answered ${response.status}`);
}

export const getJSON = async (...request) => (await get(...request)).json();
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// follow reads server-sent events by fetch, because EventSource cannot send a header.
export async function follow(path, signal, { opened, received, lost }) {
  while (!signal.aborted) {
    try {
      const reader = (await get(path, {}, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
      await opened();
      let rest = "";
      for (let chunk; !(chunk = await reader.read()).done; ) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop();
        for (const line of lines) if (line.startsWith("data: ")) received(JSON.parse(line.slice(6)));
      }
      lost(new Error("the server ended the connection"));
    } catch (error) {
      if (!signal.aborted) lost(error);
    }
    await sleep(2000);
  }
}

// coalesced runs a job for each call, but one at a time: calls made meanwhile become one more run.
export function coalesced(job, failed, restMs = 0) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted; await sleep(restMs)) {
      wanted = false;
      await job().catch(failed);
    }
    running = false;
  };
}
