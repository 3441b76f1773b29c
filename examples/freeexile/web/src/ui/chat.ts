/** The chat log, and the line that the player types. */

import { chat, type items } from "@freeexile/client/messages";
import type { Game } from "../game.js";
import { button, byId, div, el, fill, form, toast } from "./dom.js";

const { ChatChannel } = chat;

/** By channel number. */
const CHANNELS = ["Local", "Zone", "World", "Party", "Whisper", "System"];

/** How many lines the log keeps. */
const LINES = 100;

export class Chat {
  /** Called when another player's name is clicked. */
  onSender?: (player: bigint) => void;
  private readonly log = el("div", { id: "chat-log", role: "log" });
  private readonly input = el("input", {
    id: "chat-input",
    placeholder: "Enter to chat",
    autocomplete: "off",
  });
  private readonly options = CHANNELS.slice(0, ChatChannel.SYSTEM).map((name) =>
    el("option", {}, name),
  );
  private readonly channel = el("select", { ariaLabel: "Channel" }, ...this.options);
  private readonly attached = div("attached");
  private readonly links = new Set<bigint>();
  private recipient = 0n;

  constructor(private readonly game: Game) {
    fill(byId("chat"), [
      this.log,
      this.attached,
      form(() => this.send(), this.channel, this.input),
    ]);
    this.options[ChatChannel.WHISPER]!.disabled = true;
    this.channel.addEventListener("change", () => this.focus());
    game.client.onMessage(chat.ChatMessage, (message) => this.add(message));
  }

  focus(): void {
    this.input.focus();
  }

  whisper(player: bigint): void {
    this.recipient = player;
    const text = `To ${this.game.playerName(player)}`;
    Object.assign(this.options[ChatChannel.WHISPER]!, { text, disabled: false, selected: true });
    this.focus();
  }

  /** Attaches an item to the next line. */
  link({ itemId, templateId, quantity }: items.Item): void {
    if (!this.links.has(itemId)) {
      const chip = button(`[${this.game.stackName(templateId, quantity)}] ×`, () => {
        this.links.delete(itemId);
        chip.remove();
      });
      this.links.add(itemId);
      this.attached.append(chip);
    }
    this.focus();
  }

  private send(): void {
    const text = this.input.value.trim();
    const channel = this.channel.selectedIndex as chat.ChatChannel;
    const recipientPlayerId = channel === ChatChannel.WHISPER ? this.recipient : 0n;
    const line = { channel, text, recipientPlayerId, linkedItemIds: [...this.links] };
    this.input.blur();
    if (!text && this.links.size === 0) return;
    if (!this.game.client.send(chat.SendChatRequest, line))
      return toast("You are not connected", "bad");
    this.input.value = "";
    this.links.clear();
    this.attached.replaceChildren();
  }

  private add({
    channel,
    senderPlayerId,
    senderName,
    text,
    items: linked,
  }: chat.ChatMessage): void {
    const { game, log } = this;
    const links = linked.map(({ templateId, quantity }) => {
      const { name, description } = game.template(templateId);
      const link = button(`[${game.stackName(templateId, quantity)}]`, () =>
        toast(`${name}: ${description}`),
      );
      return Object.assign(link, { className: "link", title: description });
    });
    // Isolated, so that a right-to-left name cannot rearrange the line round it.
    const name = el("bdi", {}, senderName);
    const show = (): unknown => senderPlayerId !== game.playerId && this.onSender?.(senderPlayerId);
    const sender = senderPlayerId !== 0n && button([name, ":"], show);
    const label = CHANNELS[channel] ?? "";
    const following = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    log.append(
      div(label.toLowerCase(), el("small", {}, label), sender, el("bdi", {}, text), ...links),
    );
    if (log.childElementCount > LINES) log.firstElementChild?.remove();
    if (following) log.scrollTop = log.scrollHeight;
  }
}
