/** The colours of the elements and the environments. */

import { map_zone } from "@freeexile/client/messages";

/** Drawing units in a metre. Curves are cut into segments by their size in these. */
export const M = 32;

/** By `FiveElementsType`. */
const ELEMENTS = ["#f2ecd0", "#7ddc6a", "#6cc4ff", "#ff8a3c", "#d9a85c"];

export function elementColour(element: number): string {
  return ELEMENTS[element] ?? "#ffffff";
}

export interface Climate {
  ground: string;
  patch: string;
  tuft: string;
  wall: string;
  face: string;
}

const { ZoneEnvironment: Environment } = map_zone;

const MEADOW: Climate = { ground: "#3f5d3a", patch: "#4b6b41", tuft: "#79a35c", wall: "#8d8878", face: "#57534a" };

const CLIMATES: Record<number, Climate> = {
  [Environment.SANDSTORM]: { ground: "#b08a50", patch: "#c29c5e", tuft: "#7d6134", wall: "#946c42", face: "#5e4228" },
  [Environment.MIASMA]: { ground: "#2f4038", patch: "#27494a", tuft: "#7c9a52", wall: "#55604a", face: "#30382c" },
  [Environment.CHILL]: { ground: "#5d7c92", patch: "#7899ad", tuft: "#d8ecf7", wall: "#b4cfdf", face: "#54708a" },
  [Environment.HEAT]: { ground: "#35262a", patch: "#442b28", tuft: "#d2602a", wall: "#6b514b", face: "#3a2624" },
  [Environment.VOID]: { ground: "#1d1830", patch: "#281f44", tuft: "#8d6fe0", wall: "#4c416e", face: "#2a2344" },
};

export function climateOf(environment: number | undefined): Climate {
  return CLIMATES[environment ?? 0] ?? MEADOW;
}
