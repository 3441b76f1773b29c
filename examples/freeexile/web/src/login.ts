/** Logs in as the guest that this browser was last time, and says when the link is down. */

import { CloseCode, DisconnectedError, NetworkState, RefusedError } from "@freeexile/client";
import type { Client } from "@freeexile/client";
import { byId, button } from "./ui/dom.js";

const TOKEN = "freeexile.token";
const STALE = ["invalid_token", "expired_token"];

export function logIn(client: Client): void {
  const curtain = byId("curtain");
  const connect = (token: string | undefined): void => {
    // A failure also comes as a change of state, which is where it is handled.
    client.connect(token ? { token } : { guest: true }).catch(() => undefined);
  };
  client.on("login", ({ sessionToken }) => storage()?.setItem(TOKEN, sessionToken));
  client.on("state", (state, cause) => {
    curtain.hidden = state === NetworkState.AUTHENTICATED;
    if (state === NetworkState.RECONNECTING) curtain.textContent = "Reconnecting…";
    if (state !== NetworkState.DISCONNECTED) return;
    // The token is the only way back to a guest, so nothing but its refusal gives it up.
    if (cause instanceof RefusedError && STALE.includes(cause.code)) return connect(undefined);
    const replaced = cause instanceof DisconnectedError && cause.closeCode === CloseCode.Replaced;
    curtain.replaceChildren(
      replaced ? "You are playing in another window." : (cause?.message ?? "Disconnected"),
      button("Play here", () => location.reload()),
    );
  });
  connect(storage()?.getItem(TOKEN) ?? undefined);
}

/** A browser that blocks site data throws here. Its player is a new guest each time. */
function storage(): Storage | undefined {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}
