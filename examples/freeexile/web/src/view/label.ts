import { Text } from "pixi.js";

/** Words in the world, standing on their position. They are drawn, so they can hold no markup. */
export function label(text: string, fill: string, fontSize = 14): Text {
  const stroke = { color: "#100c0a", width: 3, join: "round" } as const;
  const style = { fill, fontSize, stroke, fontFamily: "Georgia, serif" };
  return new Text({ text, style, resolution: 2, anchor: { x: 0.5, y: 1 } });
}
