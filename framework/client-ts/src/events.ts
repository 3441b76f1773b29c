/** Listeners by name. One that throws disturbs neither the others nor the client. */

type Listener = (...args: never[]) => void;

export class Emitter<Events extends { [Name in keyof Events]: unknown[] }> {
  // The arrays are never changed in place, so a listener may add or remove others.
  private readonly listeners = new Map<keyof Events, readonly Listener[]>();

  /** Calls `listener` on each such event. Gives the function that stops that. */
  on<Name extends keyof Events>(name: Name, listener: (...args: Events[Name]) => void): () => void {
    const added = listener as unknown as Listener;
    const current = (): readonly Listener[] => this.listeners.get(name) ?? [];
    this.listeners.set(name, current().concat(added));
    return () => {
      const others = current().filter((other) => other !== added);
      this.listeners.set(name, others);
    };
  }

  /** Calls the listeners, and says whether there were any. */
  emit<Name extends keyof Events>(name: Name, ...args: Events[Name]): boolean {
    const listeners = this.listeners.get(name);
    if (!listeners) return false;
    for (const listener of listeners) {
      try {
        listener(...(args as unknown as never[]));
      } catch (error) {
        console.error(error);
      }
    }
    return listeners.length > 0;
  }
}
