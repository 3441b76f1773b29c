/** The console's two pictures. */

/** Microseconds, and how many ticks took them. */
export type Histogram = [number, number][];
type Point = [number, number];

export interface Survey {
  size: Point;
  walls: { min: Point; max: Point }[];
  entities: { kind: number; at: Point; player: number }[];
}

const [BLUE, ORANGE, GREY, FAINT] = ["#6fb3e8", "#f0a35e", "#98a0ae", "#303541"];

/** The median and the 99th percentile, in milliseconds, of the ticks between two readings. */
export function percentiles(before: Histogram, after: Histogram): number[] {
  const counts = new Map<number, number>();
  for (const [micros, count] of after) counts.set(micros, (counts.get(micros) ?? 0) + count);
  for (const [micros, count] of before) counts.set(micros, (counts.get(micros) ?? 0) - count);
  const times = [...counts].flatMap(([micros, count]) => Array<number>(Math.max(0, count)).fill(micros / 1000)).sort((a, b) => a - b);
  return [0.5, 0.99].map((share) => times[Math.floor(times.length * share)] ?? 0);
}

export function drawTicks(canvas: HTMLCanvasElement, seconds: number[][], span: number): void {
  const [pen, { width, height }, margin] = [clear(canvas), canvas, 70];
  const top = 2 ** Math.ceil(Math.log2(Math.max(1, ...seconds.flat())));
  const y = (ms: number): number => height - 20 - (ms / top) * (height - 40);
  for (const ms of [0, top / 2, top]) {
    pen.fillStyle = FAINT;
    pen.fillRect(margin, y(ms), width, 2);
    pen.fillStyle = GREY;
    pen.fillText(String(ms), 12, y(ms) + 8);
  }
  [BLUE, ORANGE].forEach((strokeStyle, series) => {
    Object.assign(pen, { strokeStyle, lineWidth: 3 }).beginPath();
    seconds.forEach((times, at) => pen.lineTo(margin + ((span - seconds.length + at) / span) * (width - margin), y(times[series] ?? 0)));
    pen.stroke();
  });
}

export function drawMap(canvas: HTMLCanvasElement, { size, walls, entities }: Survey): void {
  const [pen, scale] = [clear(canvas), canvas.width / Math.max(...size)];
  pen.fillStyle = GREY;
  if (!Number.isFinite(scale)) return pen.fillText("This zone has no space.", 24, 44);
  for (const { min, max } of [{ min: [0, 0] as Point, max: size }, ...walls]) {
    pen.fillStyle = max === size ? "#20242d" : "#464d5d";
    pen.fillRect(min[0] * scale, min[1] * scale, (max[0] - min[0]) * scale, (max[1] - min[1]) * scale);
  }
  for (const { kind, at, player } of [...entities].reverse()) {
    const side = player ? 12 : 6;
    pen.fillStyle = player ? BLUE : `hsl(${kind * 127} 55% 60%)`;
    pen.fillRect(at[0] * scale - side / 2, at[1] * scale - side / 2, side, side);
  }
}

function clear(canvas: HTMLCanvasElement): CanvasRenderingContext2D {
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  pen.reset();
  pen.font = "24px system-ui";
  return pen;
}
