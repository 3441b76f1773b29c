/** What the page reads of the envelope's payloads. Times are RFC 3339. */

export interface Enemy { name: string; hp: number; maxHp: number; enemyType: string; isElite: boolean }
export interface Buff { buffType: string; expiresAt: string }
export interface Debuff { debuffType: string; expiresAt: string }

export interface Hero {
  name: string;
  state: string;
  level: number;
  xp: number;
  xpToNext: number;
  gold: number;
  hp: number;
  maxHp: number;
  attack: number;
  defense: number;
  speed: number;
  weapon: { rarity: string; power: number } | null;
  armor: { rarity: string; power: number } | null;
  buffs: Buff[];
  debuffs: Debuff[];
  buffOffers: { buffType: string; cost: number; readyAt: string | null }[];
  preferences: { haptics: boolean };
  enemy: Enemy | null;
  nextEncounterAt: string;
  serverTime: string;
}

export interface Events {
  hero_state: Hero;
  combat_start: { enemy: Enemy; heroHp: number; heroMaxHp: number };
  attack: { source: string; damage: number; isCrit: boolean; heroHp: number; enemyHp: number };
  debuff_applied: Debuff;
  hero_died: { killedBy: string };
  combat_end: { xpGained: number; goldGained: number; loot: { itemType: string; rarity: string }[] };
  level_up: { newLevel: number };
  offline_report: { durationMs: number; victories: number; xpGained: number; goldGained: number; killedBy: string | null };
  leaderboard: { heroes: { name: string; level: number }[] };
  error: { code: string; message: string };
}
