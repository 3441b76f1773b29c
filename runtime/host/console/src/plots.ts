/** The console's two pictures. */

/** Microseconds, and how many ticks took them. */
export type Histogram = [number, number][];
type Point = [number, number];

export interface Survey {
  size: Point;
  walls: { min: Point; max: Point }[];
  entities: { kind: number; at: Point; player: number }[];
}

const [BLUE, ORANGE, GREY, FAINT] = ["#6fb3e8", "#f0a35e", "#98a0ae", "#2b303b"];
/** With more entities than this, a map's dots are smaller. */
const CROWD = 500;

/** The median and the 99th percentile, in milliseconds, of the ticks between two readings. */
export function percentiles(before: Histogram, after: Histogram): number[] {
  const counts = new Map<number, number>();
  for (const [micros, count] of after) counts.set(micros, (counts.get(micros) ?? 0) + count);
  for (const [micros, count] of before) counts.set(micros, (counts.get(micros) ?? 0) - count);
  const times = [...counts].flatMap(([micros, count]) => Array<number>(Math.max(0, count)).fill(micros / 1000)).sort((a, b) => a - b);
  return [0.5, 0.99].map((share) => times[Math.floor(times.length * share)] ?? 0);
}

export function drawTicks(canvas: HTMLCanvasElement, seconds: number[][], span: number): void {
  const [pen, width, height] = clear(canvas);
  const top = 2 ** Math.ceil(Math.log2(Math.max(1, ...seconds.flat())));
  const x = (ago: number): number => width - 20 - (ago / span) * (width - 66);
  const y = (ms: number): number => height - 28 - (ms / top) * (height - 44);
  pen.textAlign = "right";
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    pen.fillStyle = FAINT;
    pen.fillRect(x(span), Math.round(y(share * top)), x(0) - x(span), 1);
    pen.fillStyle = GREY;
    pen.fillText(String(share * top), x(span) - 8, y(share * top) + 4);
    pen.fillText(share ? `−${share * span} s` : "now", x(share * span) + 12, height - 9);
  }
  [BLUE, ORANGE].forEach((strokeStyle, series) => {
    Object.assign(pen, { strokeStyle, lineWidth: 1.5, lineJoin: "round" }).beginPath();
    seconds.forEach((times, at) => pen.lineTo(x(seconds.length - 1 - at), y(times[series] ?? 0)));
    pen.stroke();
  });
}

export function drawMap(canvas: HTMLCanvasElement, survey?: Survey): void {
  const [pen, width, height] = clear(canvas);
  if (!survey) return;
  const { size, walls, entities } = survey;
  const scale = Math.min((width - 12) / size[0], (height - 12) / size[1]);
  Object.assign(pen, { fillStyle: GREY, textAlign: "center" });
  if (!Number.isFinite(scale)) return pen.fillText("This zone has no map.", width / 2, height / 2);
  pen.translate((width - size[0] * scale) / 2, (height - size[1] * scale) / 2);
  for (const { min, max } of [{ min: [0, 0] as Point, max: size }, ...walls]) {
    pen.fillStyle = max === size ? "#232832" : "#464d5d";
    pen.fillRect(min[0] * scale, min[1] * scale, (max[0] - min[0]) * scale, (max[1] - min[1]) * scale);
  }
  for (const { kind, at, player } of [...entities].sort((a, b) => a.player - b.player)) {
    pen.fillStyle = player ? BLUE : `hsl(${kind * 127} 55% 60%)`;
    pen.beginPath();
    pen.arc(at[0] * scale, at[1] * scale, (player ? 3.5 : 2.5) * (entities.length > CROWD ? 0.5 : 1), 0, 2 * Math.PI);
    pen.fill();
  }
}

/** Gives a pen that works in CSS pixels, and the canvas's size in them. */
function clear(canvas: HTMLCanvasElement): [CanvasRenderingContext2D, number, number] {
  const { clientWidth, clientHeight } = canvas;
  [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui";
  return [pen, clientWidth, clientHeight];
}
