//! What each client believes, against a plain model of the world.

use freeexile_wire::compact::{Reader, TOLERANCE};
use proptest::prelude::*;

use crate::support::*;

const SIDE: f32 = 256.0;

#[derive(Clone, Debug)]
enum Event {
    Spawn(Vec2),
    Despawn(usize),
    Teleport(usize, Vec2),
    Push(usize, Vec2),
    Hurt(usize, u32),
    Mark(usize, u8),
    /// The viewers stop reading while these happen, with enough sent to fill their links.
    Stall(Vec<Event>),
    Wait(u32),
}

#[derive(Clone, Debug, Default)]
struct Thing {
    entity: Entity,
    at: Vec2,
    velocity: Vec2,
    health: u32,
    mark: u8,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        16 => change(),
        1 => prop::collection::vec(change(), 1..6).prop_map(Event::Stall),
        3 => (1..40_u32).prop_map(Event::Wait),
    ]
}

fn change() -> impl Strategy<Value = Event> {
    let (which, point) = (|| 0..64_usize, || (0.0..SIDE, 0.0..SIDE).prop_map(Vec2::from));
    let speed = || prop_oneof![-6.0_f32..6.0, -0.3_f32..0.3, -90.0_f32..90.0, Just(0.0)];
    prop_oneof![
        4 => point().prop_map(Event::Spawn),
        1 => which().prop_map(Event::Despawn),
        2 => (which(), point()).prop_map(|(which, to)| Event::Teleport(which, to)),
        6 => (which(), speed(), speed()).prop_map(|(which, x, y)| Event::Push(which, Vec2::new(x, y))),
        1 => (which(), 0..100_000_u32).prop_map(|(which, health)| Event::Hurt(which, health)),
        2 => (which(), 0..3_u8).prop_map(|(which, mark)| Event::Mark(which, mark)),
    ]
}

struct Model {
    game: Harness,
    /// A compact viewer, a full one, and the one who gives the orders.
    mocks: [Mock; 3],
    things: Vec<Thing>,
}

impl Model {
    fn tick(&mut self) {
        self.game.tick();
        for thing in &mut self.things {
            thing.at =
                (thing.at + thing.velocity * (1.0 / 30.0)).clamp(Vec2::ZERO, Vec2::splat(SIDE));
        }
    }

    fn apply(&mut self, event: Event, reading: bool) {
        let (count, [compact, full, director]) = (self.things.len(), self.mocks);
        let mut change = |which: usize, change: &dyn Fn(&mut Thing) -> Op| {
            change(&mut self.things[which % count])
        };
        let op = match event {
            Event::Spawn(to) => Spawn(at(to.x, to.y)),
            Event::Despawn(which) if which % count < 3 => return,
            Event::Despawn(which) => Despawn(self.things.remove(which % count).entity.0),
            Event::Teleport(which, to) => {
                change(which, &|it| (it.at = to, Teleport(of(it.entity, to.x, to.y))).1)
            }
            Event::Push(which, by) => {
                change(which, &|it| (it.velocity = by, Push(of(it.entity, by.x, by.y))).1)
            }
            Event::Hurt(which, health) => {
                change(which, &|it| (it.health = health, Hurt(of(it.entity, health as f32, 1e6))).1)
            }
            Event::Mark(which, mark) => {
                change(which, &|it| (it.mark = mark, Mark(of(it.entity, mark.into(), 0.0))).1)
            }
            Event::Wait(ticks) => return (0..ticks).for_each(|_| (self.tick(), self.check()).1),
            Event::Stall(events) => {
                for who in [compact, full] {
                    self.game.set_reading(who, false);
                    self.game.send(who, run([SayBytes(140_000)]));
                }
                self.tick();
                events.into_iter().for_each(|event| self.apply(event, false));
                [compact, full].into_iter().for_each(|who| self.game.set_reading(who, true));
                return (0..2).for_each(|_| self.tick());
            }
        };
        self.game.send(director, run([op]));
        self.tick();
        if let (Event::Spawn(at), [id]) =
            (event, &self.game[director].take::<kit::Did>()[0].results[..])
        {
            self.things.push(Thing { entity: Entity(*id as u32), at, ..Default::default() });
        }
        if reading {
            self.check();
        }
    }

    fn check(&self) {
        for (place, margin, error) in [(0, 2.0, TOLERANCE), (1, 0.0, 0.0)] {
            let (view, me) = (self.game[self.mocks[place]].view(), &self.things[place]);
            let mut seen: BTreeMap<_, _> =
                view.entities().into_iter().map(|it| (it.entity, it)).collect();
            assert_eq!((view.position(), view.entities().len()), (me.at, seen.len()));
            for thing in &self.things {
                let distance = thing.at.distance_squared(me.at);
                let Some(seen) = seen.remove(&thing.entity) else {
                    assert!(distance > 64.0 * 64.0, "{thing:?} is missing");
                    continue;
                };
                assert!(distance <= (64.0 + margin) * (64.0 + margin), "{thing:?} is out of sight");
                assert!(seen.position.distance(thing.at) <= error, "{seen:?} is not {thing:?}");
                assert_eq!(
                    (seen.health.current, seen.get().map_or(0.0, |it: kit::Mark| it.value)),
                    (thing.health, thing.mark.into())
                );
            }
            assert_eq!(seen.len(), 0, "it sees what is not there");
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn through_moves_teleports_spawns_and_stalls_each_stream_shows_the_brute_force_view(events in prop::collection::vec(event(), 120)) {
        let mut game = game("connection.silence = '1h'");
        let mocks = [("a", Stream::Compact), ("b", Stream::Full), ("c", Stream::None)].map(|(name, stream)| game.join_with(name, stream));
        let things = mocks.map(|it| Thing { entity: game[it].entity(), at: Vec2::splat(128.0), health: 100, ..Default::default() });
        let mut model = Model { game, mocks, things: things.into() };
        events.into_iter().for_each(|event| model.apply(event, true));
    }

    #[test]
    fn no_bytes_make_the_compact_reader_panic(frames in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..40), 200)) {
        let mut reader = Reader::default();
        reader.apply(&[0, 0x80, 1, 0, 0, 0, 0]).unwrap();
        let refused = frames.iter().filter(|frame| reader.clone().apply(frame).is_err()).count();
        prop_assert!(refused > 0);
    }
}

#[test]
fn what_spawns_fights_and_dies_out_of_sight_is_in_nothing_that_a_client_receives() {
    for stream in [Stream::Compact, Stream::Full] {
        let play = |fights: bool| {
            let mut game = game("");
            let (ann, bob) = (game.join_with("ann", stream), game.join_with("bob", Stream::None));
            game.act(bob, [Teleport(at(5.0, 5.0))]).unwrap();
            game.transcribe();
            let beast = game
                .act(bob, fights.then(|| Spawn(at(6.0, 6.0))))
                .unwrap()
                .first()
                .map(|id| Entity(*id as u32));
            game.act(
                bob,
                beast.into_iter().flat_map(|it| {
                    [
                        Hurt(of(it, 1.0, 9.0)),
                        Mark(of(it, 1.0, 0.0)),
                        SayToViewers(of(it, 0.0, 0.0)),
                        Despawn(it.0),
                    ]
                }),
            )
            .unwrap();
            assert_eq!((game.heard(bob).len(), game.heard(ann).len()), (usize::from(fights), 0));
            game.transcript()
                .iter()
                .filter(|line| line.contains("s 0 "))
                .cloned()
                .collect::<Vec<_>>()
        };
        assert_eq!(play(true), play(false));
    }
}

#[test]
fn a_component_goes_only_to_its_audience() {
    for stream in [Stream::Compact, Stream::Full] {
        let mut game = game("");
        let (ann, bob) = (game.join_with("ann", stream), game.join_with("bob", stream));
        game.act(ann, [Mark(at(1.0, 0.0)), Secret(7)]).unwrap();
        let late = game.join_with("cat", stream);
        let her = |who: Mock| {
            game[who]
                .view()
                .get(game[ann].entity())
                .map(|it| (it.kind, it.components.into_keys().collect::<Vec<_>>()))
        };
        assert_eq!(her(ann), Some((1, vec!["kit.Mark".into(), "kit.Secret".into()])));
        assert!([bob, late].into_iter().all(|who| her(who) == Some((1, vec!["kit.Mark".into()]))));
    }
}

#[test]
fn a_plugin_can_hide_an_entity_or_show_it_at_any_distance() {
    for stream in [Stream::Compact, Stream::Full] {
        let mut game = game("");
        let (ann, bob) = (game.join_with("ann", stream), game.join_with("bob", stream));
        let (near, far, me) =
            (game.spawn(ann, 130.0, 130.0), game.spawn(ann, 1.0, 1.0), game[ann].entity());
        game.act(ann, [Hide(near.0), Show(far.0), Hide(me.0)]).unwrap();
        game.act(
            bob,
            [
                Push(of(far, 3.0, 0.0)),
                SayToViewers(of(near, 0.0, 0.0)),
                SayToViewers(of(far, 0.0, 0.0)),
            ],
        )
        .unwrap();
        game.run(seconds(1.0));
        assert_eq!(
            [near, far, me].map(|it| (game.sees(ann, it), game.sees(bob, it))),
            [(false, true), (true, false), (true, true)]
        );
        assert!((game[ann].view().get(far).unwrap().position.x - 4.1).abs() <= TOLERANCE);
        assert_eq!((game.heard(ann), game.heard(bob)), (vec![far.0.into()], vec![near.0.into()]));

        game.act(ann, [Unhide(near.0), Unhide(far.0)]).unwrap();
        assert_eq!([near, far].map(|it| game.sees(ann, it)), [true, false]);
    }
}

#[test]
fn an_entity_at_the_edge_of_sight_does_not_flicker() {
    let mut game = game("");
    let ann = game.join("ann");
    let pacer = game.spawn(ann, 128.0 + 64.5, 128.0);
    let seen = [64.5, 63.9, 64.5, 63.9, 65.9, 66.1, 64.5].map(|distance| {
        game.act(ann, [Teleport(of(pacer, 128.0 + distance, 128.0))]).unwrap();
        game.sees(ann, pacer)
    });
    assert_eq!(seen, [false, true, true, true, true, false, false]);
}

#[test]
fn steady_motion_costs_no_bytes_and_a_view_at_rest_costs_a_frame_a_second() {
    let mut game = game("");
    let ann = game.join("ann");
    let herd: Vec<_> = (0..20).map(|it| game.spawn(ann, 110.0 + it as f32, 128.0)).collect();
    let frames = game[ann].view().frames();
    game.run(seconds(3.0));
    assert_eq!(game[ann].view().frames() - frames, 3);

    game.act(ann, herd.iter().map(|&it| Push(of(it, 3.75, 1.875)))).unwrap();
    game.set_reading(ann, false);
    game.run(seconds(3.0));
    let mut sizes = Vec::new();
    game[ann]
        .poll_with(|incoming| {
            sizes.extend(if let Incoming::Binary(_, frame) = incoming {
                Some(frame.len())
            } else {
                None
            })
        })
        .unwrap();
    assert_eq!(sizes, [1; 90]);
}

#[test]
fn a_real_fight_out_of_sight_sends_a_bystander_nothing() {
    use crate::support::campaign::*;

    let mut game = staged("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.place(ann, DUNES, 2.0, 2.0);
    game.place(bob, DUNES, 78.0, 58.0);
    game[ann].inbox.clear();
    let bandit = game.nearest(bob, |it| it.get::<Monster>().is_some()).unwrap();
    game.tell(bob, cast(BOW, bandit.position)).unwrap();
    game.wait(3.0, &[ann, bob]);
    let heard = |game: &mut Harness, who: Mock| {
        [game[who].take::<CombatDamageEvent>().len(), game[who].take::<SkillCastEvent>().len()]
    };
    assert!(!heard(&mut game, bob).contains(&0) && !game.sees(ann, bandit.entity));
    assert_eq!(heard(&mut game, ann), [0, 0]);
}
