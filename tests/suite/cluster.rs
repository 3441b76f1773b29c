//! Three nodes on real PostgreSQL and NATS.

use std::sync::atomic::Ordering::SeqCst;

use freeexile_framework::client::{Error, Options};
use freeexile_framework::proto::auth::Redirect;

use crate::support::campaign::*;
use crate::support::live::*;
use crate::support::nodes::*;
use crate::support::services::nats;
use crate::support::traders::Traders;
use crate::support::*;

const UNGATED: &str =
    "plugins.zones.zones.zone_ashen_kiln.min_level = 0\nplugins.combat.player.max_health = 90000\n";
const NOTHING: serde_json::Value = serde_json::Value::Null;

fn id(client: &Client) -> u64 {
    client.login_result().unwrap().unwrap().player_id
}

fn act(client: &mut Client, ops: impl IntoIterator<Item = Op>) -> Vec<i64> {
    client.request(&run(ops)).unwrap().results
}

fn homebody(url: &str, name: &str) -> Result<Client, Error> {
    let mut client = Client::connect_with(url, &Options { follows: false, ..Options::default() })?;
    client.login(Harness::credential(name), Stream::None).map(|_| client)
}

fn hears(client: &mut Client, text: &str) {
    client.wait_until(|it| it.take::<ChatMessage>().iter().any(|it| it.text == text)).unwrap();
}

fn say(client: &mut Client, channel: ChatChannel, to: u64, text: &str) {
    client
        .send(&SendChatRequest {
            channel: channel as i32,
            text: text.into(),
            recipient_player_id: to,
            ..Default::default()
        })
        .unwrap();
}

fn party(leader: &mut Client, member: &mut Client) {
    leader.request(&InviteRequest { player_id: id(member) }).unwrap();
    member.wait_for(|it| it.take::<InvitationNotice>().pop()).unwrap();
    member.request(&JoinPartyRequest { leader_player_id: id(leader) }).unwrap();
    for client in [leader, member] {
        client.wait_until(|it| it.take::<Party>().iter().any(|it| it.members.len() == 2)).unwrap();
    }
}

/// Cuts a node off from PostgreSQL until the others have its players, and then lets all that it
/// had sent arrive.
fn partition(cluster: &Cluster, traders: &Traders, node: usize) {
    cluster.wires[node].set_cut(true);
    eventually(|| !cluster.nodes[node].is_ready());
    traders.progress(3);
    cluster.wires[node].set_cut(false);
    cluster.settle();
    traders.progress(1);
}

#[test]
fn a_cluster_loses_and_doubles_nothing_through_kills_pauses_cuts_and_restarts_of_its_services() {
    let mut cluster = Cluster::start(3, "cluster.room = 1");
    let traders = Traders::start(6, cluster.urls());
    traders.progress(3);

    cluster.nodes[0].process = None;
    println!("everyone is trading again {:?} after a kill", traders.progress(2));
    cluster.nodes[0].start();
    traders.progress(3);

    cluster.nodes[1].process().signal("-STOP");
    eventually(|| cluster.nodes[2].get("/cluster")["nodes"].as_array().unwrap().len() == 2);
    traders.progress(2);
    cluster.nodes[1].process().signal("-CONT");
    cluster.nodes[1].process().expect("lost its lease");
    cluster.settle();
    traders.progress(3);
    partition(&cluster, &traders, 2);

    cluster.nats = None;
    traders.progress(3);
    cluster.nats = Some(nats(cluster.nats_port));
    // Once within the lease, and once for longer.
    for outlasts in [false, true] {
        cluster.postgres.stop();
        eventually(|| {
            !outlasts || cluster.nodes.iter().all(|node| node.get("/stats")["ready"] == false)
        });
        cluster.postgres.start(&[]);
        cluster.settle();
        traders.progress(3);
    }
    let market = traders.0.clone();
    assert_eq!(traders.finish(), [""; 0]);
    assert!(market.drops.load(SeqCst) >= 6 && market.hops.load(SeqCst) >= 10);
}

#[test]
fn a_cluster_without_its_fence_fails_the_same_checker() {
    let cluster = Cluster::start(2, "cluster.room = 1\ncluster.lease = '3s'");
    cluster.postgres.sql("CREATE OR REPLACE FUNCTION freeexile.fence(me bigint, names bytea[], epochs bigint[], places integer[]) RETURNS integer LANGUAGE sql AS 'SELECT NULL::integer'");
    let traders = Traders::start(8, cluster.urls());
    traders.progress(2);
    for round in (0..8).take_while(|_| traders.0.faults.lock().unwrap().is_empty()) {
        // The late commit lands while its players' new node is cut off too, so they load it.
        let [first, second] = [round % 2, 1 - round % 2].map(|node| &cluster.wires[node]);
        first.set_cut(true);
        eventually(|| !cluster.nodes[round % 2].is_ready());
        traders.progress(3);
        second.set_cut(true);
        first.set_cut(false);
        eventually(|| cluster.nodes[round % 2].get("/stats")["ready"] == true);
        traders.progress(1);
        second.set_cut(false);
        cluster.settle();
    }
    let faults = traders.finish();
    println!("the checker found {faults:?}");
    assert!(!faults.is_empty());
}

#[test]
fn a_rolling_restart_of_the_cluster_loses_no_player_and_no_fight() {
    let mut cluster = Cluster::start(3, UNGATED);
    let traders = Traders::start(3, cluster.urls());
    let (mut ann, mut bob) = (cluster.nodes[0].join("ann"), cluster.nodes[1].join("bob"));
    party(&mut ann, &mut bob);
    for client in [&mut ann, &mut bob] {
        act(client, [trip(KILN, "")]);
        act(client, [Teleport(at(90.0, 25.0))]);
    }
    assert_eq!((cluster.node_of(&bob), bob.hops()), (0, 1));
    let boss = |client: &Client| {
        client
            .view()
            .entities()
            .into_iter()
            .filter(|it| it.get::<Monster>().is_some())
            .max_by_key(|it| it.health.max)
            .unwrap()
    };
    let wound = |client: &mut Client| {
        let before = boss(client);
        eventually(|| {
            client
                .send(&cast(BOW, boss(client).position))
                .and(client.poll())
                .map(|()| boss(client).health.current < before.health.current)
                .unwrap()
        });
        before
    };
    ann.wait_until(|it| {
        it.view()
            .entities()
            .iter()
            .any(|seen| seen.entity == bob.entity() && seen.position.x > 80.0)
    })
    .unwrap();
    let first = wound(&mut ann);
    traders.progress(2);
    let drops = traders.0.drops.load(SeqCst);
    for node in 0..3 {
        let (before, frames) = (boss(&ann), ann.view().frames());
        assert!(cluster.nodes[node].process().terminate().success());
        for client in [&mut ann, &mut bob] {
            let barred = client
                .request(&EnterZoneRequest { portal_id: "kiln_mouth".into() })
                .and(client.request(&OpenTownPortalRequest::default()));
            assert!(matches!(barred, Err(Error::Refused(_))), "{barred:?}");
            assert_mentions(
                client.request(&run([trip(DUNES, "")])).unwrap_err(),
                &["quarantine_boss_combat_active"],
            );
        }
        ann.wait_until(|it| it.view().frames() > frames).unwrap();
        let after = wound(&mut ann);
        assert!(
            after.entity == first.entity && after.health.current <= before.health.current,
            "{first:?} {after:?}"
        );
        cluster.nodes[node].start();
        cluster.settle();
        traders.progress(1);
    }
    assert!(ann.hops() >= 2 && ann.view().get(bob.entity()).is_some());
    assert_eq!((traders.0.drops.load(SeqCst), traders.finish()), (drops, Vec::new()));
}

#[test]
fn a_cluster_hands_players_over_with_tickets_and_serves_those_who_cannot_follow_where_they_are() {
    let cluster = Cluster::start(2, UNGATED);
    let [here, there] = [0, 1].map(|at| &cluster.nodes[at]);
    let (mut ann, mut bob) = (here.join("ann"), there.join("bob"));
    act(&mut ann, [trip("den", "ours")]);

    // What is asked behind the transfer, and a timer, carry over.
    let entity = bob.entity();
    bob.send(&run([Gold(5), Note(3), after(1500, [Say(9)]), trip("den", "ours")])).unwrap();
    bob.send(&run([Gold(1), ReadNote(true), Locate(true)])).unwrap();
    let replies =
        [(); 2].map(|()| bob.wait_for(Client::take_reply::<kit::Do>).unwrap().unwrap().results);
    assert_eq!(
        (replies, bob.entity(), cluster.node_of(&bob)),
        ([vec![5], vec![6, 3, 3, 4, 2]], entity, 0)
    );
    assert_eq!(bob.wait_for(|it| it.take::<kit::Said>().pop()).unwrap().number, 9);

    // A second login takes the live player over, from either kind of client.
    let mut again = there.join("bob");
    assert_eq!(
        (act(&mut again, [ReadNote(true)]), bob.wait_for(|it| it.closed()).unwrap()),
        (vec![3], Close::Replaced)
    );
    let mut plain = homebody(&there.url, "bob").unwrap();
    assert_eq!(
        (
            act(&mut plain, [Gold(0)]),
            again.wait_for(|it| it.closed()).unwrap(),
            cluster.node_of(&plain)
        ),
        (vec![6], Close::Replaced, 1)
    );
    assert_mentions(
        plain.request(&run([Gold(-6), trip("den", "ours")])).unwrap_err(),
        &["elsewhere"],
    );
    assert_eq!(
        (
            act(&mut plain, [Gold(0), trip(SANCTUARY, "#1")]),
            act(&mut plain, [Gold(0)]),
            cluster.node_of(&plain)
        ),
        (vec![6], vec![6], 1)
    );

    // REST reaches a player on another node without disturbing them.
    let bearer = "Authorization: Bearer DEV_SIMULATOR_TOKEN_ann";
    let called = http(
        there.url[5..].parse().unwrap(),
        "POST /api/v1/call/do",
        &[bearer],
        br#"{"steps":[{"gold":4}]}"#,
    );
    assert_eq!((called.json(), act(&mut ann, [Gold(0)])), (json!({"results": [4]}), vec![4]));

    // A ticket works once, soon, and only where it is for.
    let redirect = || {
        let mut raw =
            Client::connect_with(&there.url, &Options { follows: false, ..Options::default() })
                .unwrap();
        raw.send_json(
            &json!({"type": "auth_simulator", "token": "DEV_SIMULATOR_TOKEN_ann", "follows": true}),
        )
        .unwrap();
        let redirect: Redirect = raw.wait_for(|it| it.take().pop()).unwrap();
        assert_eq!(
            (&redirect.url, raw.wait_for(|it| it.closed()).unwrap()),
            (&here.url, Close::Moved)
        );
        redirect
    };
    let (Redirect { url, ticket }, stale) = (redirect(), redirect().ticket);
    let spend = |url: &str, ticket: &str| {
        Client::connect(url).unwrap().login(Credential::Token(ticket.into()), Stream::None).is_ok()
    };
    assert_eq!(
        [
            spend(&there.url, &ticket),
            spend(&url, &format!("{ticket}A")),
            spend(&url, &ticket),
            spend(&url, &ticket)
        ],
        [false, false, true, false]
    );
    std::thread::sleep(seconds(16.0));
    assert!(!spend(&url, &stale));
}

#[test]
fn a_town_portal_leads_back_into_a_partys_dungeon_on_another_node_of_the_cluster() {
    let cluster = Cluster::start(2, &format!("{UNGATED}cluster.room = 1"));
    let (_others, mut ann) =
        (["bob", "cat"].map(|name| cluster.nodes[0].join(name)), cluster.nodes[0].join("ann"));
    eventually(|| cluster.nodes[0].get("/cluster")["nodes"][0]["players"] == 3);
    act(&mut ann, [trip(KILN, "")]);
    act(&mut ann, [Teleport(at(12.0, 20.0))]);
    let dungeon = (cluster.node_of(&ann), cluster.nodes[1].get("/players")[0]["key"].clone());
    assert_eq!(dungeon.0, 1, "a new instance goes where there is room");
    let _more = ["dan", "eve", "fay"].map(|name| cluster.nodes[1].join(name));
    eventually(|| cluster.nodes[1].get("/cluster")["nodes"][1]["players"] == 4);
    let portal_id = ann.request(&OpenTownPortalRequest::default()).unwrap().portal_id;
    ann.request(&EnterTownPortalRequest { portal_id }).unwrap();
    let homeward = |it: &freeexile_framework::client::Sighting| {
        it.get::<TownPortal>().is_some_and(|portal| !portal.homeward)
    };
    let back = ann.wait_for(|it| it.view().entities().into_iter().find(homeward)).unwrap();
    assert_eq!(cluster.node_of(&ann), 0);
    ann.request(&EnterTownPortalRequest { portal_id: back.entity.0 }).unwrap();
    ann.wait_until(|it| it.view().position() == Vec2::new(12.0, 20.0)).unwrap();
    assert_eq!(
        (cluster.node_of(&ann), cluster.nodes[1].get("/players")[0]["key"].clone()),
        dungeon
    );
}

#[test]
fn chat_kicks_and_bans_cross_the_cluster_and_its_nodes_say_when_they_disagree() {
    let mut cluster = Cluster::start(2, "plugins.chat.burst = 100");
    let (mut ann, mut bob) = (cluster.nodes[0].join("ann"), cluster.nodes[1].join("bob"));
    say(&mut ann, ChatChannel::World, 0, "hello");
    hears(&mut bob, "hello");
    say(&mut bob, ChatChannel::Whisper, id(&ann), "psst");
    [&mut ann, &mut bob].into_iter().for_each(|it| hears(it, "psst"));
    party(&mut ann, &mut bob);
    say(&mut bob, ChatChannel::Party, 0, "ready");
    hears(&mut ann, "ready");
    let (first, player) = (&cluster.nodes[0], format!("/players/{}", id(&bob)));
    first.api("POST /announce", json!({"text": "soon"}));
    hears(&mut bob, "soon");
    assert_eq!(
        (&first.get(&player)["online"], first.api(&format!("POST {player}/kick"), NOTHING).status),
        (&json!(true), 200)
    );
    assert_eq!(bob.wait_for(|it| it.closed()).unwrap(), Close::Kicked);

    // A ban goes by the store, so it needs no bus.
    eventually(|| first.get(&player)["online"] == false);
    let mut bob = cluster.nodes[1].join("bob");
    cluster.nats = None;
    first.api(&format!("POST {player}/ban"), json!({"reason": "no"}));
    assert_eq!(bob.wait_for(|it| it.closed()).unwrap(), Close::Kicked);
    assert_mentions(homebody(&first.url, "bob").err().unwrap(), &["banned: no"]);
    cluster.nats = Some(nats(cluster.nats_port));
    let mut cat = cluster.nodes[1].join("cat");
    eventually(|| {
        first.api("POST /announce", json!({"text": "back"})).status == 200
            && cat.poll().is_ok()
            && !cat.take::<ChatMessage>().is_empty()
    });

    assert_eq!(first.api("POST /mods/kit/disable", NOTHING).status, 200);
    assert_mentions(
        cluster.nodes[1].process().expect("nodes disagree"),
        &["kit", "missing on node 1"],
    );
    assert_mentions(&cluster.nodes[1].get("/cluster")["disagreements"][0], &["kit"]);
}
