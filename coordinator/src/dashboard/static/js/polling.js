// Asking again, without ever letting requests pile up.

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` now, and again `gapMs` after each run, but not in a hidden tab. Returns a stopper. */
export function poll(work, gapMs) {
  let isStopped = false;
  (async () => {
    while (!isStopped) {
      await work().catch(reportError);
      await pause(gapMs);
      await untilVisible();
    }
  })();
  return () => (isStopped = true);
}

export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

/** However many calls come during a run, one more run follows it. */
export function oneAtATime(work) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await work().catch(reportError);
    }
    isRunning = false;
  };
}
