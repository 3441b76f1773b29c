//! Confirmed means stored, and nothing is lost or doubled.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use freeexile_framework::async_trait;
use freeexile_framework::store::{Claim, MemoryStore, Store, StoreError, Write};
use prost::Message;

use crate::support::live::runtime;
use crate::support::*;

/// A store that takes only so many more commits, and then fails as a full disk does.
#[derive(Clone)]
pub struct Failing(pub MemoryStore, pub Arc<AtomicUsize>);

impl Failing {
    pub fn new() -> Self {
        Self(MemoryStore::default(), Arc::new(usize::MAX.into()))
    }

    pub fn allow(&self, commits: usize) {
        self.1.store(commits, SeqCst);
    }
}

#[async_trait]
impl Store for Failing {
    async fn identify(&self, accounts: &[String]) -> Result<Vec<u64>, StoreError> {
        self.0.identify(accounts).await
    }

    async fn claim(&self, owner: &str) -> Result<Claim, StoreError> {
        self.0.claim(owner).await
    }

    async fn commit(&self, group: &[Vec<Write>]) -> Result<(), StoreError> {
        self.1
            .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
            .map_err(|_| StoreError::Failed("the disk is full".into()))?;
        self.0.commit(group).await
    }
}

fn shared_gold(game: &mut Harness, who: Mock) -> i64 {
    game.request(who, kit::Ask { steps: steps([post(0, [Gold(0), Answer(true)])]) })
        .unwrap()
        .results[0]
}

#[test]
fn nobody_hears_of_a_durable_change_before_it_is_stored() {
    let mut game = game("");
    let [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| game.join(name));
    game.hold_store(true);
    game.send(
        ann,
        run([Gold(5), SayToInstance(1), Note(1), after(0, [SayToInstance(2)]), Push(at(1.0, 0.0))]),
    );
    game.tick();
    // Reading it back, and being refused because of it, would tell as much.
    game.send(bob, run([Give(of(game[ann].entity(), -9.0, 0.0))]));
    game.send(cat, run([Say(3)]));
    let frames = game[ann].view().frames();
    game.run(seconds(1.0));
    assert!(
        [ann, bob, cat]
            .iter()
            .all(|&who| game[who].inbox.iter().all(|it| matches!(it, Incoming::Json(_))))
    );
    assert_eq!(game[ann].view().frames(), frames + 30, "state is never held");

    game.hold_store(false);
    game.tick();
    assert_eq!([ann, bob, cat].map(|who| game.heard(who)), [vec![1, 2], vec![1, 2], vec![1, 3, 2]]);
    assert_eq!(
        (game[ann].take::<kit::Did>().len(), game.errors(bob)),
        (1, vec!["too_poor".into()])
    );
}

#[test]
fn a_call_that_touches_nothing_unstored_is_not_held_up() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.act(bob, [Gold(2)]).unwrap();
    game.hold_store(true);
    game.send(ann, run([Gold(5)]));
    assert_eq!(
        game.act(bob, [Gold(0), Attempt(deed([Gold(1), fail(Fault::Refuse)]))]),
        Ok(vec![2])
    );
}

#[test]
fn deposit_quit_and_rejoin_at_once_while_saves_are_slow_leaves_the_item_once() {
    let mut game = game("world.grace = '0s'");
    let ann = game.join("ann");
    game.act(ann, [Gold(1)]).unwrap();
    game.hold_store(true);
    game.send(ann, run([Gold(-1), post(0, [Gold(1)])]));
    game.tick();
    game.disconnect(ann);
    game.run(seconds(0.2));
    let again = game.connect();
    game[again].send_login(Harness::credential("ann"), Stream::None).unwrap();
    game.run(seconds(5.0));
    game.hold_store(false);
    game.run_until(|game| game[again].login_result().map(|it| it.map(drop).unwrap()));
    assert_eq!((game.gold(again), shared_gold(&mut game, again)), (0, 1));
}

#[test]
fn a_crash_at_any_write_of_a_chain_of_gifts_leaves_exactly_one_item() {
    for allowed in 0..8 {
        let store = Failing::new();
        let mut game = builder("").store(store.clone()).harness().unwrap();
        let [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| game.join(name));
        game.act(ann, [Gold(1)]).unwrap();
        game.act(cat, [trip("cave", "")]).unwrap();
        game.run(seconds(0.2));

        // By hand to Bob, by mail to Cat in another instance, and from her to the shared vault.
        store.allow(allowed);
        game.send(ann, run([Gold(-1), Give(of(game[bob].entity(), 1.0, 0.0))]));
        game.tick();
        game.send(
            bob,
            run([
                Gold(-1),
                post(game.player(cat).id.0, [Gold(1), after(0, [Gold(-1), post(0, [Gold(1)])])]),
            ]),
        );
        game.run(seconds(1.0));
        let confirmed = [ann, bob].map(|who| !game[who].take::<kit::Did>().is_empty());
        store.allow(usize::MAX);
        game.crash();

        let players = ["ann", "bob", "cat"].map(|name| game.join(name));
        game.run(seconds(0.5));
        let purses =
            [players.map(|who| game.gold(who)).as_slice(), &[shared_gold(&mut game, players[0])]]
                .concat();
        assert_eq!(purses.iter().sum::<i64>(), 1, "{allowed} writes: {purses:?}");
        assert!((0..2).all(|at| !confirmed[at] || purses[at] == 0), "a confirmed gift stays given");
        assert!(allowed < 7 || purses[3] == 1, "with no crash it reaches the vault");
    }
}

#[test]
fn stored_mail_waits_for_an_offline_player_and_is_applied_once() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    let away = game.player(bob).id.0;
    assert!(game.act(bob, [Op::Kick(0)]).is_ok());
    game.act(ann, [Gold(1), post(away, [Gold(10)]), post(away, [Gold(-11)])]).unwrap();
    game.act(ann, [post(away, [Gold(1000)])]).unwrap();
    for _ in 0..2 {
        game.restart();
        let bob = game.join("bob");
        assert_eq!(game.gold(bob), 10, "mail of a call that stored nothing is not kept");
    }
    // What was refused is still there, and is taken once it can be.
    let bob = game.join("bob");
    game.act(bob, [Gold(1)]).unwrap();
    game.restart();
    let bob = game.join("bob");
    assert_eq!(game.gold(bob), 0);
}

#[test]
fn when_the_disk_fills_nothing_is_confirmed_and_old_data_survives() {
    let store = Failing::new();
    let mut game = builder("").store(store.clone()).harness().unwrap();
    let ann = game.join("ann");
    game.act(ann, [Gold(5)]).unwrap();
    store.allow(0);
    game.send(ann, run([Gold(1)]));
    game.run(seconds(2.0));
    assert_eq!(
        (game[ann].take::<kit::Did>().len(), game.stats().storage_error),
        (0, Some("the disk is full".into()))
    );
    let late = game.connect();
    assert_eq!(
        game.login(late, Harness::credential("bob"), Stream::None).unwrap_err().code,
        "timeout"
    );

    store.allow(usize::MAX);
    game.run(seconds(0.2));
    assert_eq!((game[ann].take::<kit::Did>()[0].results[0], game.stats().storage_error), (6, None));
}

#[test]
fn a_backlog_for_the_disk_is_bounded() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.hold_store(true);
    game.send(ann, run([Gold(1), SayBytes(2 << 20)]));
    game.tick();
    game.tick();
    assert_eq!(game[ann].closed(), Some(Close::Storage));

    let letters = run([Gold(1), repeat(1100, [post(0, [Log("x".repeat(16_000))])])]);
    (0..2).for_each(|_| (game.send(bob, letters.clone()), game.tick()).1);
    game.send(bob, letters);
    game.tick();
    game.hold_store(false);
    game.run(seconds(0.2));
    assert_eq!(
        (game.errors(bob), game[bob].take::<kit::Did>().len()),
        (vec!["storage_busy".into()], 2)
    );
}

fn overwrite(store: &MemoryStore, row: &str, value: Vec<u8>) {
    let write =
        Write { owner: "player/1".into(), epoch: None, row: row.into(), value: Some(value) };
    runtime().block_on(store.commit(&[vec![write]])).unwrap();
}

fn record_row(version: u8, value: &[u8]) -> Vec<u8> {
    [&[8, version, 18, value.len() as u8], value].concat()
}

#[test]
fn a_record_that_cannot_be_read_refuses_the_login_and_is_left_alone() {
    let not_finite = kit::Purse { gold: 1, weight: f32::NAN }.encode_to_vec();
    let rows = [
        vec![0xFF; 3],
        vec![],
        record_row(1, &[8]),
        record_row(2, &[8, 1]),
        record_row(1, &not_finite),
    ];
    for (row, value) in
        rows.into_iter().map(|value| ("kit.Purse", value)).chain([("@body", vec![0xFF])])
    {
        let store = MemoryStore::default();
        overwrite(&store, row, value.clone());
        let mut game = builder("").store(store.clone()).harness().unwrap();
        let ann = game.connect();
        assert_eq!(
            game.login(ann, Harness::credential("ann"), Stream::None).unwrap_err().code,
            "record_unreadable"
        );
        game.restart();
        assert_eq!(
            runtime().block_on(store.claim("player/1")).unwrap().rows,
            [(row.into(), value)]
        );
        assert!(
            game.logged("player 1 cannot log in") && game[ann].closed() == Some(Close::Refused)
        );
    }
}

#[test]
fn a_stored_position_that_is_not_finite_or_not_in_the_open_loads_at_the_spawn_point() {
    for (x, expected) in [(f32::NAN, 128.0), (900.0, 128.0), (15.0, 128.0), (30.0, 30.0)] {
        let store = MemoryStore::default();
        overwrite(
            &store,
            "@body",
            [
                &b"\x0a\x05world\x1d"[..],
                &x.to_le_bytes(),
                b"\x25",
                &x.to_le_bytes(),
                b"\x28\x07\x30\x09",
            ]
            .concat(),
        );
        let mut game = builder("zones.world.walls = [{ min = [10, 10], max = [20, 20] }]")
            .store(store)
            .harness()
            .unwrap();
        let ann = game.join("ann");
        let me = &game[ann].view().entities()[0];
        assert_eq!(
            (me.position, me.health),
            (Vec2::splat(expected), Health { current: 7, max: 9 })
        );
    }
}

#[test]
fn a_restart_keeps_where_a_player_stood_and_a_crash_loses_at_most_one_checkpoint() {
    let mut game = game("");
    let ann = game.join("ann");
    game.act(ann, [trip("cave", "den")]).unwrap();
    game.act(ann, [Teleport(at(7.0, 8.0)), Hurt(at(40.0, 120.0))]).unwrap();
    game.restart();
    assert_eq!(game[ann].closed(), Some(Close::Shutdown));
    let ann = game.join("ann");
    let me = &game[ann].view().entities()[0];
    assert_eq!(
        (game.zone_of(ann), me.position, me.health),
        ("caveden".into(), Vec2::new(7.0, 8.0), Health { current: 40, max: 120 })
    );

    game.act(ann, [Teleport(at(20.0, 20.0))]).unwrap();
    game.wait(10.1, &[ann]);
    game.act(ann, [Teleport(at(30.0, 30.0))]).unwrap();
    game.crash();
    let ann = game.join("ann");
    assert_eq!(game[ann].view().position(), Vec2::splat(20.0));
}

#[test]
fn records_outlast_their_plugin_and_are_migrated_when_it_is_back() {
    let store = MemoryStore::default();
    let session = |builder: freeexile_framework::Builder, ops: Option<Vec<Op>>| {
        let mut game = builder.store(store.clone()).harness().unwrap();
        let ann = game.join("ann");
        let results = ops.map(|ops| game.act(ann, ops).unwrap());
        game.restart();
        results.unwrap_or_default()
    };
    session(builder(""), Some(vec![Gold(3), Note(1)]));
    session(Harness::builder(""), None);
    let cents = || builder("plugins.kit.cents = true");
    assert_eq!(session(cents(), Some(vec![Gold(0), ReadNote(true)])), [300, -1]);
    assert_eq!(session(cents(), Some(vec![Gold(1)])), [301]);
    assert_eq!(session(cents(), Some(vec![Gold(0)])), [301]);
}

#[test]
fn a_save_from_an_older_epoch_is_refused_and_its_players_load_again() {
    for ops in [vec![Gold(100)], vec![Gold(100), trip("cave", "")]] {
        let store = MemoryStore::default();
        let mut game = builder("").store(store.clone()).harness().unwrap();
        let ann = game.join("ann");
        game.act(ann, [Gold(5)]).unwrap();
        game.hold_store(true);
        game.send(ann, run(ops));
        game.run(seconds(0.2));
        // While the save is stalled, another holder claims the player.
        runtime().block_on(store.claim("player/1")).unwrap();
        game.hold_store(false);
        game.run(seconds(0.2));
        assert_eq!(
            (game[ann].take::<kit::Did>().len(), game[ann].closed()),
            (0, Some(Close::Storage))
        );
        let ann = game.join("ann");
        assert_eq!(game.gold(ann), 5);
    }
}
