// Corrections and interpolation, with no server and no clock.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Prediction } from "../../framework/client-ts/dist/motion/prediction.js";
import { Seen } from "../../framework/client-ts/dist/state/frame.js";
import { World } from "../../framework/client-ts/dist/state/world.js";

test("a small error is left, a middling one is damped and a large one snaps", () => {
  for (const [error, followed] of [[1 / 32, 0], [1, 0.25], [2, 0.5], [2.5, 2.5]]) {
    const prediction = new Prediction(assert.fail);
    prediction.enter({ width: 64, height: 64, walls: [], radius: 0.5 }, 30);
    for (const x of [10, 10 + error]) prediction.reconcile({ x, y: 10, ack: 0, speed: 5 });
    prediction.advance(1);
    assert.deepEqual(prediction.position, [10 + followed, 10]);
  }
});

test("another entity enters, is drawn two ticks behind and never ahead, and leaves", () => {
  const [world, heard] = [new World(), []];
  for (const name of ["enter", "change", "leave"]) world.on(name, () => heard.push(name));
  for (let tick = 1; tick <= 40; tick++) {
    world.apply({ tick, entities: [Object.assign(new Seen(), { id: 9, x: tick })] }, tick);
  }
  for (const [now, x] of [[40.5, 38.5], [50, 40]]) {
    world.interpolate(now);
    assert.equal(world.entities.get(9).x, x);
  }
  world.apply({ tick: 41, entities: [] }, 50);
  assert.deepEqual(heard, ["enter", ...Array(39).fill("change"), "leave"]);
});
