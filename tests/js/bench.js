// The time to decode one state frame of 300 moving entities and interpolate them.
// Run `npm run build && node tests/js/bench.js`.

import { network } from "@freeexile/client/messages";
import { FullReader } from "../../framework/client-ts/dist/state/full.js";
import { World } from "../../framework/client-ts/dist/state/world.js";

const frames = Array.from({ length: 600 }, (_, serverTick) => {
  const entities = Array.from({ length: 300 }, (_, at) => ({
    ...{ entityId: at + 1, posX: at + serverTick / 8, posY: at, velocityX: 3.75, velocityY: 1 },
    ...{ currentHp: 90, maxHp: 100, kind: 2, components: [{ id: 1, value: new Uint8Array(4) }] },
  }));
  return network.WorldStateSync.encode({ serverTick, entities });
});

const [reader, world] = [new FullReader(1), new World()];
const times = frames.map((frame, tick) => {
  const start = performance.now();
  reader.apply(frame);
  world.apply(reader, tick);
  world.interpolate(tick + 0.5);
  return performance.now() - start;
});
times.sort((a, b) => a - b);
console.log(`full stream: median ${times[300].toFixed(3)} ms, p99 ${times[594].toFixed(3)} ms`);
