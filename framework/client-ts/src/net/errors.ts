/** Why a request or a connection fails. */

/** The server said no. */
export class RefusedError<Reply = unknown> extends Error {
  override readonly name = "RefusedError";

  constructor(
    /** A stable snake_case word to match on. */
    readonly code: string,
    message: string,
    /** The request's opcode, or 0 if the server could not tell it. */
    readonly opcode: number,
    /** The reply, if that carried the refusal. */
    readonly reply?: Reply,
  ) {
    super(message || code);
  }
}

/** No reply came in time. The request may still take effect. */
export class TimeoutError extends Error {
  override readonly name = "TimeoutError";
  readonly code = "timeout";

  constructor(readonly opcode: number) {
    super(`no reply to opcode ${opcode} came in time`);
  }
}

/** The server's close codes. */
export const CloseCode = {
  Goodbye: 1000,
  Shutdown: 1001,
  Protocol: 1002,
  Lost: 1006,
  NotText: 1007,
  Flood: 1008,
  TooBig: 1009,
  Storage: 1011,
  TryLater: 1013,
  Replaced: 4001,
  Kicked: 4002,
  Refused: 4003,
  LoginDeadline: 4004,
  Silent: 4005,
  TooSlow: 4006,
  LoadingDeadline: 4007,
  Moved: 4008,
} as const;

const FINAL: readonly number[] = [CloseCode.Replaced, CloseCode.Kicked, CloseCode.Refused];

/** There is no connection. A request that was already sent may have taken effect. */
export class DisconnectedError extends Error {
  override readonly name = "DisconnectedError";
  readonly code = "disconnected";

  constructor(
    readonly closeCode: number,
    /** The server's word for it, such as `replaced`. */
    readonly reason: string,
  ) {
    super(`disconnected: ${reason || closeCode}`);
  }

  /** Whether the server wants the client to stay away. */
  get final(): boolean {
    return FINAL.indexOf(this.closeCode) >= 0;
  }
}

/** What a request's promise is rejected with. */
export type RequestError<Reply = unknown> = RefusedError<Reply> | TimeoutError | DisconnectedError;
