//! The whole server under seeded bots and seeded faults, checked at every tick.
//!
//! `SEEDS=10000` runs that many, and `FIRST_SEED=N SEEDS=1` runs a failure again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use freeexile_framework::client::Dialect;
use freeexile_framework::proto::idle::{
    ActivateBuff, InitHero, Preferences, RequestEncounter, SavePreferences,
};
use freeexile_framework::proto::world_entry::{AskSwitchSpirit, AskTraversal};
use freeexile_framework::sdk::rand::SeedableRng;
use freeexile_framework::sdk::{Contract, Message};
use rand_pcg::Pcg32;

use crate::support::campaign::*;
use crate::support::disk::{Defect, Disk};
use crate::support::mods::{Modded, TRUSTED, kit_wasm};
use crate::support::*;

const BOTS: usize = 6;
const TICKS: u32 = 450;
const LOTUS: &str = "marsh_lotus";
/// Nothing here makes or spends gold or lotuses, so their totals must never change.
const RULES: &str = "plugins.items.starting_items.marsh_lotus = 5
plugins.items.loot = { jackal = [{ item = 'jackal_fang', percent = 100 }], bandit = [], toad = [], shade = [], guard = [], warden = [] }
plugins.chat.burst = 50
plugins.zones.zones.zone_ashen_kiln.min_level = 0
zones.den = { size = [30, 30], max_players = 3, linger = '1s' }
world.grace = '2s'
world.checkpoint = '1s'
connection.queued_bytes = 50000
";

/// A fault that is put in on purpose, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Planted {
    Store(Defect),
    /// A plugin pays out more than it takes.
    Generous,
}

struct Bot {
    mock: Mock,
    /// The highest number that it has asked to have stored, and been told is.
    asked: u32,
    confirmed: u32,
    frames: u64,
    reads: bool,
}

struct World {
    game: Harness,
    disk: Disk,
    bots: Vec<Bot>,
    rng: Pcg32,
    mods: Option<Modded>,
    planted: Option<Planted>,
    trades: usize,
}

impl World {
    fn new(seed: u64, planted: Option<Planted>) -> Self {
        // Loading a mod is most of a run's time, so the kit is one in only some.
        let (disk, mods) = (Disk::new(seed), seed.is_multiple_of(8).then(|| Modded::kit("")));
        let toml = format!("{RULES}server.seed = {seed}\n");
        let builder = match &mods {
            Some(mods) => campaign_with_mods(&format!(
                "{toml}{TRUSTED}mods.folder = {:?}",
                mods.0.path().join("mods")
            )),
            None => campaign(&toml).plugin::<Kit>(),
        };
        let mut game = builder.store(disk.clone()).harness().unwrap();
        let bot = |name: usize| {
            let mock = game.join(&name.to_string());
            game.act(mock, [Gold(100)]).unwrap();
            Bot { mock, asked: 0, confirmed: 0, frames: 0, reads: true }
        };
        let mut bots: Vec<_> = (0..BOTS).map(bot).collect();
        bots.iter_mut().for_each(|bot| bot.frames = game[bot.mock].view().frames());
        disk.misbehave(
            planted
                .and_then(|it| if let Planted::Store(defect) = it { Some(defect) } else { None }),
        );
        Self { game, disk, bots, rng: Pcg32::seed_from_u64(seed), mods, planted, trades: 0 }
    }

    fn run(mut self) -> usize {
        for _ in 0..TICKS {
            self.disturb();
            (0..BOTS).for_each(|bot| self.play(bot));
            self.game.tick();
            self.check_store();
            self.check_world();
        }
        let unexpected = self.game.logs().iter().find(|note| {
            note.level == Level::Error && !["kit", "runtime"].contains(&&*note.plugin)
        });
        assert!(unexpected.is_none(), "a plugin faulted: {unexpected:?}");
        self.trades
    }

    fn disturb(&mut self) {
        let bot = self.rng.random_range(0..BOTS);
        match self.rng.random_range(0..400) {
            0 => {
                self.disk.lose_power();
                self.game.crash();
                self.disk.mend();
            }
            1..=4 => self.game.disconnect(self.bots[bot].mock),
            5..=8 => self.log_in(bot),
            9..=12 => self.game.hold_store(true),
            13..=50 => self.game.hold_store(false),
            51 => self.game.stall(seconds(self.rng.random_range(0.1..5.0))),
            52 => self.game.save_and_restore(),
            53 => match &self.mods {
                Some(mods) => _ = (mods.put("kit.wasm", &kit_wasm()), self.game.reload_mods()),
                None => {
                    self.bots[bot].reads = false;
                    self.game.set_reading(self.bots[bot].mock, false);
                }
            },
            _ => {}
        }
    }

    fn log_in(&mut self, bot: usize) {
        let mock = self.game.connect_in(
            [Dialect::WebSocket, Dialect::Tcp, Dialect::Rpc][self.rng.random_range(0..3)],
        );
        self.game[mock]
            .send_login(
                Harness::credential(&bot.to_string()),
                [Stream::Compact, Stream::Full][self.rng.random_range(0..2)],
            )
            .unwrap();
        self.bots[bot] = Bot { mock, frames: 0, reads: true, ..self.bots[bot] };
    }

    fn send(&mut self, bot: usize, message: impl Message) {
        let _ = self.game[self.bots[bot].mock].send(&message);
    }

    fn play(&mut self, bot: usize) {
        let (mock, other) = (self.bots[bot].mock, self.rng.random_range(0..BOTS));
        if self.game[mock].closed().is_some() {
            return self.log_in(bot);
        }
        self.answer(bot);
        let (here, partner, amount) = (
            self.game[mock].view().position(),
            self.game[self.bots[other].mock].entity(),
            self.rng.random_range(1..9),
        );
        let seen = self.game[mock].view().entities();
        let (player_id, paid) =
            (other as u64 + 1, amount + i64::from(self.planted == Some(Planted::Generous)));
        match self.rng.random_range(0..150) {
            0..=9 => self.send(bot, walk(amount as f32 - 4.5, other as f32 - 2.5, 1)),
            10..=17 => self.send(bot, TradeRequest { partner_entity_id: partner.0 }),
            18..=21 => self.send(bot, run([Gold(-amount), post(player_id, [Gold(paid)])])),
            22..=23 => self.send(bot, run([Gold(-amount), Give(of(partner, amount as f32, 0.0))])),
            24 => self.send(bot, run([Gold(amount), fail(Fault::Panic)])),
            25 => {
                let (zone, key) = [
                    (SANCTUARY, ""),
                    (SANCTUARY, ""),
                    (DUNES, ""),
                    (KILN, ""),
                    ("den", "a"),
                    ("den", "b"),
                ][other];
                self.send(
                    bot,
                    run([Gold(-amount), post(player_id, [Gold(amount)]), trip(zone, key)]),
                );
            }
            26..=31 => {
                self.bots[bot].asked += 1;
                self.send(
                    bot,
                    SavePreferences {
                        language: Some(self.bots[bot].asked.to_string()),
                        ..Default::default()
                    },
                );
            }
            32..=37 => self.send(
                bot,
                cast(
                    [SWORD, BOW, FROST][other % 3],
                    seen.iter()
                        .find(|it| it.get::<Monster>().is_some())
                        .map_or(here, |it| it.position),
                ),
            ),
            38 => self.send(
                bot,
                PickUpRequest {
                    loot_entity_id: seen
                        .iter()
                        .find(|it| it.get::<Loot>().is_some())
                        .map_or(0, |it| it.entity.0),
                },
            ),
            39 => self.send(
                bot,
                SendChatRequest {
                    channel: other as i32,
                    text: "hello".into(),
                    recipient_player_id: player_id,
                    ..Default::default()
                },
            ),
            40 => self.send(bot, InviteRequest { player_id }),
            41 => self.send(bot, OpenTownPortalRequest::default()),
            42 => self.send(
                bot,
                EnterTownPortalRequest {
                    portal_id: seen
                        .iter()
                        .find(|it| it.get::<TownPortal>().is_some())
                        .map_or(0, |it| it.entity.0),
                },
            ),
            43 => {
                self.send(bot, run([Teleport(at(32.0, 23.0))]));
                self.send(bot, InteractNpcRequest { npc_id: "elder_lam".into() });
                self.send(
                    bot,
                    SelectDialogueChoiceRequest {
                        npc_id: "elder_lam".into(),
                        node_id: "greeting".into(),
                        choice_id: "work".into(),
                    },
                );
                self.send(bot, AcceptQuestRequest { quest_id: "teeth_on_the_road".into() });
            }
            44 => self.send(bot, AskMeridians {}),
            45 => self.send(bot, AskSwitchSpirit { template_id: other as u32 }),
            46 => self.send(bot, AskTraversal {}),
            47 => {
                (
                    self.send(bot, InitHero {}),
                    self.send(bot, RequestEncounter {}),
                    self.send(bot, ActivateBuff { buff_type: "rage".into() }),
                )
                    .0
            }
            48 => _ = self.game.send_rest(&bot.to_string(), "POST /hero/encounter", json!(null)),
            _ => {}
        }
    }

    /// Goes along with whatever a bot is offered.
    fn answer(&mut self, bot: usize) {
        let inbox = std::mem::take(&mut self.game[self.bots[bot].mock].inbox);
        let bag = inbox.iter().rfind(|it| it.decode::<Inventory>().is_some()).cloned();
        let lotus = bag
            .as_ref()
            .and_then(Incoming::decode::<Inventory>)
            .and_then(|bag| bag.items.into_iter().find(|it| it.template_id == LOTUS));
        self.game[self.bots[bot].mock].inbox.extend(bag);
        for incoming in inbox {
            if let Some(stored) = incoming.decode::<Preferences>() {
                self.bots[bot].confirmed =
                    self.bots[bot].confirmed.max(stored.language.parse().unwrap());
            } else if let Some(InvitationNotice { leader_player_id }) = incoming.decode() {
                self.send(bot, JoinPartyRequest { leader_player_id });
            } else if let Some(notice) = incoming.decode::<TradeNotice>() {
                let (stage, mine) = (notice.stage(), notice.mine.unwrap_or_default());
                match stage {
                    TradeStage::Asked => {
                        self.send(bot, TradeRequest { partner_entity_id: notice.partner_entity_id })
                    }
                    TradeStage::Open if notice.revision % (1 << 20) == 0 && !mine.accepted => self
                        .send(
                            bot,
                            offer(
                                &Vec::from_iter(
                                    lotus.iter().map(|it| (it.item_id, 1 + bot as u32 % 2)),
                                ),
                                bot as u64,
                            ),
                        ),
                    TradeStage::Open if !mine.accepted => {
                        self.send(bot, TradeAcceptRequest { revision: notice.revision })
                    }
                    TradeStage::Done => self.trades += 1,
                    _ => {}
                }
            }
        }
    }

    /// What would be left if the power went now.
    fn check_store(&self) {
        let (mut gold, mut lotuses, mut coins) = (0, 0, 0);
        for (bot, player) in self.bots.iter().zip(1..) {
            let rows = self.disk.synced(player);
            let bag = rows.record::<Inventory>();
            (gold, lotuses, coins) = (
                gold + bag.gold,
                lotuses + count(&bag, LOTUS),
                coins + rows.record::<kit::Purse>().gold,
            );
            let posted = rows
                .mail::<kit::Letter>()
                .into_iter()
                .flat_map(|letter| letter.script.unwrap().steps);
            coins += posted
                .map(|step| if let Some(Gold(amount)) = step.op { amount } else { 0 })
                .sum::<i64>();
            let stored = rows.record::<Preferences>().language.parse().unwrap_or(0);
            assert!(
                stored >= bot.confirmed,
                "a confirmed write is lost: player {player} has {stored} of {}",
                Preferences::NAME
            );
        }
        assert_eq!(
            (gold as usize, lotuses as usize, coins as usize),
            (20 * BOTS, 5 * BOTS, 100 * BOTS),
            "gold or items are not conserved"
        );
    }

    fn check_world(&mut self) {
        let (instances, stats) = (self.game.survey(), self.game.stats());
        let mut players: Vec<_> = instances
            .iter()
            .flatten()
            .map(|dot| dot.player)
            .filter(|player| *player != 0)
            .collect();
        players.sort_unstable();
        assert!(
            players.windows(2).all(|pair| pair[0] != pair[1]),
            "a player has two owners: {players:?}"
        );
        assert!(
            stats.shards.iter().all(|it| it.queued_bytes <= 51_000 * it.connections)
                && stats.store_queue < 2000,
            "a queue is over its bound: {stats:?}"
        );
        for bot in &mut self.bots {
            let client = &self.game[bot.mock];
            // A view is right as of a frame, and a frame came in this tick.
            if std::mem::replace(&mut bot.frames, client.view().frames()) == bot.frames
                || !bot.reads
            {
                continue;
            }
            let dots = instances
                .iter()
                .find(|dots| dots.iter().any(|dot| dot.entity == client.entity()))
                .expect("a client sees a world that it is not in");
            let seen = client.view().entities();
            for sighting in &seen {
                let dot = dots
                    .iter()
                    .find(|dot| dot.entity == sighting.entity)
                    .expect("a view has something that is not there");
                assert!(
                    sighting.position.distance(dot.at.into()) <= 1.0 / 63.0,
                    "a view has {sighting:?}, and the world {dot:?}"
                );
            }
            let near = dots.iter().filter(|dot| {
                dot.player != 0 && client.view().position().distance(dot.at.into()) < 63.9
            });
            assert!(
                near.into_iter().all(|dot| seen.iter().any(|it| it.entity == dot.entity)),
                "a view lacks a player who is near"
            );
        }
    }
}

/// How many trades a run made, or what it found wrong.
fn simulate(seed: u64, planted: Option<Planted>) -> Result<usize, String> {
    catch_unwind(AssertUnwindSafe(|| World::new(seed, planted).run())).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        format!("seed {seed}: {}", text.unwrap_or_default())
    })
}

#[test]
fn a_simulation_of_the_whole_server_keeps_every_invariant() {
    let (first, seeds) = (from_environment("FIRST_SEED", 0), from_environment("SEEDS", 10));
    let trades: usize = (first..first + seeds).map(|seed| simulate(seed, None).unwrap()).sum();
    println!("{seeds} seeds passed, with {} trades", trades / 2);
    assert!(trades as u64 >= seeds || seeds < 10);
}

#[test]
fn the_simulation_catches_planted_faults_and_a_seed_gives_the_same_failure_again() {
    for (planted, found) in [
        (Planted::Store(Defect::ConfirmsUnsynced), "a confirmed write is lost"),
        (Planted::Store(Defect::TearsGroups), "not conserved"),
        (Planted::Store(Defect::KeepsHandledMail), "not conserved"),
        (Planted::Generous, "not conserved"),
    ] {
        let (seed, failure) = (1..8)
            .find_map(|seed| Some((seed, simulate(seed, Some(planted)).err()?)))
            .unwrap_or_else(|| panic!("{planted:?} was missed"));
        assert_mentions(&failure, &[found]);
        assert_eq!(simulate(seed, Some(planted)), Err(failure));
    }
}
