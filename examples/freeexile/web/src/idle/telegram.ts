/** The little of the Mini App bridge that the page needs, so that it loads no outside script. */

declare global {
  interface Window {
    TelegramWebviewProxy?: { postEvent(type: string, data: string): void };
  }
}

/** Telegram puts it in the address of a Mini App. */
export const initData: string | null = new URLSearchParams(location.hash.slice(1)).get("tgWebAppData");

export function tell(eventType: string, eventData: object = {}): void {
  if (window.TelegramWebviewProxy) window.TelegramWebviewProxy.postEvent(eventType, JSON.stringify(eventData));
  else if (initData && parent !== window) parent.postMessage(JSON.stringify({ eventType, eventData }), "*");
}
