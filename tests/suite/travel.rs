//! Zones, town portals and the quarantine.

use crate::support::campaign::*;
use crate::support::*;

const CHAMBER: &str = "zone_frozen_reliquary";
const UNGATED: &str = "[plugins.zones.zones]\nzone_ashen_kiln.min_level = 0\nzone_frozen_reliquary.min_level = 0\nzone_weeping_marsh.min_level = 0\n";

fn go_home(game: &mut Harness, who: Mock) -> Result<u32, String> {
    let portal_id = game.ask(who, OpenTownPortalRequest::default())?.portal_id;
    Ok(game.ask(who, EnterTownPortalRequest { portal_id })?.remaining_charges)
}

#[test]
fn portals_and_waypoints_need_reach_level_and_a_visit() {
    let mut game = staged("");
    let ann = game.join("ann");
    assert_eq!(game.pass(ann, "sanctuary_south"), refused("too_far"));
    let teleport = WaypointTeleportRequest { waypoint_id: "dunes_far".into() };
    assert_eq!(game.ask(ann, teleport.clone()).map(drop), refused("waypoint_locked"));
    game.place(ann, SANCTUARY, 32.0, 55.0);
    assert_eq!(game.pass(ann, "sanctuary_south"), refused("level_too_low"));
    game.place(ann, DUNES, 120.0, 40.0);
    game.run(seconds(0.5));
    game.place(ann, DUNES, 22.0, 40.0);
    assert_eq!(game.ask(ann, teleport.clone()).map(drop), refused("too_far"));
    game.place(ann, DUNES, 19.0, 40.0);
    game.ask(ann, teleport).unwrap();
    assert_eq!(game.me(ann).position, Vec2::new(122.0, 40.0));
}

#[test]
fn a_map_has_six_trips_home() {
    let mut game = staged(UNGATED);
    let ann = game.join("ann");
    game.place(ann, KILN, 12.0, 20.0);
    let dungeon = game.zone_of(ann);
    for left in (0..6).rev() {
        assert_eq!(go_home(&mut game, ann), Ok(left));
        assert!(game.zone_of(ann).starts_with("zone_player_hideout"));
        let back = game.nearest(ann, |it| it.get::<TownPortal>().is_some()).unwrap();
        game.ask(ann, EnterTownPortalRequest { portal_id: back.entity.0 }).unwrap();
        assert_eq!(
            (game.zone_of(ann), game.me(ann).position),
            (dungeon.clone(), Vec2::new(12.0, 20.0))
        );
    }
    assert_eq!(go_home(&mut game, ann), refused("quarantine_max_portals_exhausted"));
}

#[test]
fn a_boss_fight_bars_every_way_out_for_the_whole_party() {
    let mut game = staged(&format!("plugins.combat.player.max_health = 9000\n{UNGATED}"));
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    let bob_id = game.player(bob).id;
    game.ask(ann, InviteRequest { player_id: bob_id.0 }).unwrap();
    game.ask(bob, JoinPartyRequest { leader_player_id: game.player(ann).id.0 }).unwrap();
    game.run(seconds(0.5));
    game.place(bob, KILN, 5.0, 25.0);
    let portal_id = game.ask(bob, OpenTownPortalRequest::default()).unwrap().portal_id;
    game.place(ann, KILN, 88.0, 25.0);
    game.run(seconds(1.0));

    let barred = refused("quarantine_boss_combat_active");
    assert_eq!(game.pass(bob, "kiln_mouth"), barred);
    assert_eq!(game.ask(bob, EnterTownPortalRequest { portal_id }).map(drop), barred);
    assert_eq!(
        game.ask(bob, WaypointTeleportRequest { waypoint_id: "sanctuary".into() }).map(drop),
        barred
    );
    game.disconnect(bob);
    game.wait(90.0, &[ann]);
    assert_eq!(game.locate(bob_id).unwrap().zone, KILN);

    // With nobody to fight, the boss goes home, and the doors open.
    game.place(ann, KILN, 5.0, 25.0);
    game.wait(20.0, &[ann]);
    assert_eq!(game.locate(bob_id), None);
    assert_eq!(game.pass(ann, "kiln_mouth"), Ok(()));
}

#[test]
fn a_chamber_is_sealed_for_its_time_and_its_chill_slows() {
    let mut game = staged(&format!("plugins.portals.chambers.{CHAMBER} = 5\n{UNGATED}"));
    let ann = game.join("ann");
    let speed = |game: &Harness| {
        game.me(ann)
            .get::<freeexile_framework::proto::components::Speed>()
            .unwrap()
            .metres_per_second
    };
    game.run(seconds(0.1));
    let usual = speed(&game);
    game.place(ann, CHAMBER, 25.0, 5.0);
    assert!((speed(&game) / usual - 0.85).abs() < 0.001);
    assert_eq!(game.pass(ann, "reliquary_door"), refused("quarantine_secret_chamber_active"));
    assert_eq!(go_home(&mut game, ann), refused("quarantine_secret_chamber_active"));
    game.wait(5.0, &[ann]);
    assert!(go_home(&mut game, ann).is_ok());
    assert_eq!(speed(&game), usual);
}

#[test]
fn a_dialogue_choice_must_be_on_the_node_that_the_player_is_at() {
    let mut game = staged("");
    let ann = game.join("ann");
    game.place(ann, SANCTUARY, 32.0, 23.0);
    assert!(game.choose(ann, "elder_lam", "after").is_err());
    assert_eq!(game.choose(ann, "elder_lam", "place").unwrap().node.unwrap().node_id, "place");
    let stale = SelectDialogueChoiceRequest {
        npc_id: "elder_lam".into(),
        node_id: "greeting".into(),
        choice_id: "work".into(),
    };
    assert!(game.ask(ann, stale).is_err());
    assert!(game.ask(ann, AskQuestBoard {}).is_err());
    game.choose(ann, "elder_lam", "work").unwrap();
    let offered = game.ask(ann, AskQuestBoard {}).unwrap().offered;
    assert_eq!(
        offered.iter().map(|it| it.quest_id.as_str()).collect::<Vec<_>>(),
        ["teeth_on_the_road", "three_doors"]
    );
    assert!(game.ask(ann, AcceptQuestRequest { quest_id: "toll_takers".into() }).is_err());
}
