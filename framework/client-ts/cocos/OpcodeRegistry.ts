/** The opcodes. Point this at your own generated folder to have your game's. */

export { Opcode, registry } from "@freeexile/client/messages";
