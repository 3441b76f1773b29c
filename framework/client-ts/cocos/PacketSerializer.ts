/** Binary frames, for code that handles them itself. */

export { pack, unpack } from "@freeexile/client";
