//! Combat and monsters.

use freeexile_framework::proto::components::{Afflicted, Energy};

use crate::support::campaign::*;
use crate::support::*;

const DUEL: &str = "[plugins.combat]\npvp = true\nskills.3.min_level = 0\nskills.4.min_level = 0\n[plugins.zones]\nenvironments.sandstorm.bonus.critical_percent = -100\nzones.zone_weeping_marsh.min_level = 0\n";

/// Two players two metres apart, where there are no monsters.
fn duel() -> (Harness, Mock, Mock) {
    let mut game = staged(DUEL);
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.place(ann, DUNES, 10.0, 10.0);
    game.place(bob, DUNES, 12.0, 10.0);
    game.run(seconds(0.3));
    (game, ann, bob)
}

fn hits(game: &mut Harness, who: Mock) -> Vec<u32> {
    game[who].take::<CombatDamageEvent>().iter().map(|hit| hit.mitigated_damage).collect()
}

#[test]
fn each_shape_of_skill_lands_as_its_data_says() {
    let (mut game, ann, bob) = duel();
    let (him, behind) = (game.me(bob).position, Vec2::new(8.0, 10.0));
    for (skill, at, damage) in [
        (SWORD, behind, &[][..]),
        (SWORD, him, &[16]),
        (FROST, him, &[26]),
        (4, him, &[12; 5]),
        (BOW, him, &[13, 2, 2, 2]),
    ] {
        game.tell(ann, cast(skill, at)).unwrap();
        game.wait(20.0, &[ann, bob]);
        assert_eq!(hits(&mut game, bob), damage, "skill {skill}");
        assert_eq!(
            game.me(ann).get::<Energy>().unwrap().weapon_set,
            if skill == BOW { 1 } else { 2 }
        );
    }
}

#[test]
fn a_skill_needs_range_sight_readiness_and_open_ground() {
    let (mut game, ann, bob) = duel();
    assert_eq!(game.tell(ann, cast(FROST, Vec2::new(25.0, 10.0))), refused("out_of_range"));
    assert_eq!(game.tell(ann, cast(102, Vec2::ZERO)), refused("no_such_skill"));
    assert_eq!(game.tell(ann, cast(5, Vec2::ZERO)), refused("level_too_low"));
    game.tell(ann, cast(FROST, game.me(bob).position)).unwrap();
    game.run(seconds(0.6));
    assert_ne!(game.me(bob).get::<Afflicted>().unwrap().statuses, 0);
    assert_eq!(game.tell(ann, cast(FROST, game.me(bob).position)), refused("cooldown"));
    game.place(bob, DUNES, 29.0, 24.0);
    assert_eq!(game.tell(bob, cast(FROST, Vec2::new(37.0, 24.0))), refused("no_line_of_sight"));
    game.place(bob, DUNES, 12.0, 32.5);
    assert_eq!(game.tell(bob, cast(SWORD, Vec2::ZERO)), refused("safe_haven"));
}

#[test]
fn a_skill_does_not_follow_its_caster_to_another_zone() {
    let (mut game, ann, bob) = duel();
    game.place(bob, "zone_weeping_marsh", 12.0, 10.0);
    game.tell(ann, cast(4, Vec2::new(12.0, 10.0))).unwrap();
    game.place(ann, "zone_weeping_marsh", 10.0, 10.0);
    game.wait(5.0, &[ann, bob]);
    assert_eq!(hits(&mut game, bob), [0; 0]);
}

#[test]
fn a_dodge_evades_for_a_quarter_of_a_second() {
    for (delay, evaded) in [(0.2, true), (0.3, false)] {
        let (mut game, ann, bob) = duel();
        game.send(bob, PhantomEvasionRequest::default());
        game.run(seconds(delay));
        game.tell(ann, cast(SWORD, game.me(bob).position)).unwrap();
        assert_eq!(game.latest::<CombatDamageEvent>(bob).target_evaded, evaded);
        assert_eq!(game.tell(bob, PhantomEvasionRequest::default()), refused("cooldown"));
    }
}

#[test]
fn a_hit_is_judged_where_the_target_was_seen_whatever_the_client_claims() {
    for (ticks, damage) in [(0, &[16][..]), (7, &[])] {
        let (mut game, ann, bob) = duel();
        let seen = game.me(bob).position;
        game.act(bob, [Teleport(at(14.0, 10.0))]).unwrap();
        (0..ticks).for_each(|_| game.tick());
        game.tell(ann, CastMartialSkillRequest { client_timestamp_ms: 1, ..cast(SWORD, seen) })
            .unwrap();
        assert_eq!(hits(&mut game, bob), damage);
    }
}

#[test]
fn elements_and_armour_change_the_damage_and_the_dead_come_back() {
    let mut game = staged(DUEL);
    let ann = game.join("ann");
    game.place(ann, DUNES, 78.0, 58.0);
    game.run(seconds(1.0));
    let bandit = game.nearest(ann, |it| it.get::<Monster>().is_some()).unwrap();
    game.tell(ann, cast(BOW, bandit.position)).unwrap();
    let hit = game.run_until(|game| {
        game[ann]
            .take::<CombatDamageEvent>()
            .into_iter()
            .find(|it| it.source_entity_id == game[ann].entity().0)
    });
    // Fire overcomes metal, for 125%, and 8 armour takes 8 parts in 108.
    assert_eq!((hit.raw_damage, hit.mitigated_damage), (13, 14));

    game.run_until(|game| (game.me(ann).health.current == 0).then_some(()));
    assert_eq!(game.tell(ann, cast(SWORD, Vec2::ZERO)), refused("dead"));
    game.wait(5.0, &[ann]);
    assert_eq!((game.me(ann).health.current, game.me(ann).position), (100, Vec2::new(10.0, 40.0)));
}

#[test]
fn a_pack_wakes_together_goes_round_a_wall_and_is_leashed() {
    let mut game = staged("plugins.combat.player.max_health = 9000");
    let ann = game.join("ann");
    let attackers = |game: &mut Harness| {
        game[ann].take::<CombatDamageEvent>();
        game.wait(4.0, &[ann]);
        game[ann]
            .take::<CombatDamageEvent>()
            .iter()
            .map(|hit| hit.source_entity_id)
            .collect::<BTreeSet<_>>()
            .len()
    };
    game.place(ann, DUNES, 40.0, 20.0);
    assert_eq!(attackers(&mut game), 3);
    game.place(ann, DUNES, 29.0, 23.0);
    game.wait(5.0, &[ann]);
    assert_eq!(attackers(&mut game), 3);
    game.place(ann, DUNES, 20.0, 14.0);
    game.wait(12.0, &[ann]);
    assert_eq!(attackers(&mut game), 0);
}

#[test]
fn the_boss_changes_phase_and_calls_for_help() {
    let mut game = staged(
        "plugins.combat.player = { max_health = 9000, damage_percent = 300 }\nplugins.zones.zones.zone_ashen_kiln.min_level = 0",
    );
    let ann = game.join("ann");
    game.place(ann, KILN, 92.0, 25.0);
    assert_eq!(game.me(ann).get::<Energy>().unwrap().max, 50, "what is not set keeps its default");
    let of = |breed: &'static str| {
        move |it: &freeexile_framework::client::Sighting| {
            it.get::<Monster>().is_some_and(|it| it.breed == number(breed))
        }
    };
    let (mut phases, mut called) = (BTreeSet::new(), false);
    let imp = |game: &Harness| {
        game.nearest(ann, of("cinder_imp")).is_some_and(|imp| imp.position.x > 80.0)
    };
    while let Some(boss) =
        game.nearest(ann, of("kiln_warden")).filter(|boss| boss.health.current > 0)
    {
        phases.insert(boss.get::<Monster>().unwrap().phase);
        called |= imp(&game);
        game.tell(ann, cast(SWORD, boss.position)).unwrap();
        game.run(seconds(0.5));
    }
    assert_eq!(phases, [0, 1, 2].into());
    assert!(called && !imp(&game));
}
