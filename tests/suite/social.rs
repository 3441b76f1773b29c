//! Chat and parties.

use freeexile_framework::testing::assert_parity;

use crate::support::campaign::*;
use crate::support::*;

fn say(channel: ChatChannel, text: &str) -> SendChatRequest {
    SendChatRequest { channel: channel as i32, text: text.into(), ..Default::default() }
}

fn read(game: &mut Harness, who: Mock) -> Vec<String> {
    game[who].take::<ChatMessage>().into_iter().map(|it| it.text).collect()
}

fn form_party(game: &mut Harness, leader: Mock, member: Mock) {
    game.ask(leader, InviteRequest { player_id: game.player(member).id.0 }).unwrap();
    game.ask(member, JoinPartyRequest { leader_player_id: game.player(leader).id.0 }).unwrap();
    game.run(seconds(0.2));
}

#[test]
fn the_censor_catches_disguises_and_leaves_innocent_words_and_vietnamese_alone() {
    let mut game = staged("plugins.chat.burst = 100");
    let ann = game.join("ann");
    let innocent =
        ["Scunthorpe shitake", "đu đủ, lon ton, các bạn, địa chỉ", "<b>&amp;</b> '); --", "👩‍👩‍👧"];
    let caught = ["SHIT", "ｓｈｉｔ", "sh\u{200b}i\u{ad}t", "𝐬𝐡𝐢𝐭"].map(|text| (text, "****"));
    let others = [("ĐỊT!", "***!"), ("đi\u{323}t", "***"), ("a\u{202e}b\nc", "ab c")];
    for (said, heard) in innocent.map(|text| (text, text)).into_iter().chain(caught).chain(others) {
        game.tell(ann, say(ChatChannel::Local, said)).unwrap();
        assert_eq!(read(&mut game, ann), [heard]);
    }
    assert_eq!(game.tell(ann, say(ChatChannel::Local, &"ế".repeat(281))), refused("too_long"));
    assert_eq!(game.tell(ann, say(ChatChannel::Local, "\u{200b} ")), refused("empty"));
    assert_eq!(game.tell(ann, say(ChatChannel::System, "free gold")), refused("no_such_channel"));
}

#[test]
fn each_channel_reaches_its_own_listeners_but_for_those_who_block() {
    let crates = ["plugins/chat", "plugins/party"].map(|folder| root().join(folder));
    assert_parity(campaign("plugins.chat.burst = 100").plugin::<Kit>(), &crates, try_each_channel);
}

fn try_each_channel(game: &mut Harness) {
    let all = ["ann", "near", "far", "away", "friend"].map(|name| game.join(name));
    let [ann, _, far, away, friend] = all;
    game.place(far, SANCTUARY, 2.0, 2.0);
    [away, friend].into_iter().for_each(|who| game.place(who, DUNES, 10.0, 40.0));
    form_party(game, ann, friend);
    let (player_id, recipient_player_id) = (game.player(ann).id.0, game.player(away).id.0);
    for blocked in [false, true] {
        for who in &all[1..] {
            game.ask(*who, BlockRequest { player_id, blocked }).unwrap();
        }
        for (channel, listeners) in [
            (ChatChannel::Local, [1, 0, 0, 0]),
            (ChatChannel::Zone, [1, 1, 0, 0]),
            (ChatChannel::World, [1, 1, 1, 1]),
            (ChatChannel::Party, [0, 0, 0, 1]),
            (ChatChannel::Whisper, [0, 0, 1, 0]),
        ] {
            game.tell(ann, SendChatRequest { recipient_player_id, ..say(channel, "hello") })
                .unwrap();
            game.run(seconds(0.2));
            let heard = all.map(|who| read(game, who).len());
            assert_eq!(heard[1..], if blocked { [0; 4] } else { listeners }, "{channel:?}");
        }
    }
}

#[test]
fn links_are_built_from_what_the_sender_owns_and_speech_has_a_rate() {
    let mut game = staged("");
    let ann = game.join("ann");
    game.run(seconds(0.1));
    let link =
        |id| SendChatRequest { linked_item_ids: vec![id], ..say(ChatChannel::Local, "look") };
    game.tell(ann, link(stack(&game.latest(ann), "red_draught"))).unwrap();
    let item = &game.latest::<ChatMessage>(ann).items[0];
    assert_eq!((item.template_id.as_str(), item.quantity), ("red_draught", 3));
    assert_eq!(game.tell(ann, link(999)), refused("no_such_item"));
    let outcomes: Vec<_> = (0..5).map(|_| game.tell(ann, say(ChatChannel::Zone, "hi"))).collect();
    assert_eq!(outcomes[3..], [Ok(()), refused("rate_limited")]);
    assert_eq!(game.ask(ann, MuteRequest { player_id: 1, seconds: 1 }), refused("not_a_moderator"));
}

#[test]
fn a_mute_outlasts_a_restart_and_then_ends() {
    let mut game = staged("plugins.chat.moderators = ['simulator']");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.ask(ann, MuteRequest { player_id: game.player(bob).id.0, seconds: 10 }).unwrap();
    game.restart();
    let bob = game.join("bob");
    assert_eq!(game.tell(bob, say(ChatChannel::Zone, "hi")), refused("muted"));
    game.wait(10.0, &[bob]);
    assert_eq!(game.tell(bob, say(ChatChannel::Zone, "hi")), Ok(()));
}

#[test]
fn a_party_shares_a_dungeon_and_credit_until_one_leaves() {
    let mut game = staged("plugins.zones.zones.zone_ashen_kiln.min_level = 0");
    let all @ [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| game.join(name));
    assert_eq!(
        game.ask(cat, JoinPartyRequest { leader_player_id: game.player(ann).id.0 }),
        refused("not_invited")
    );
    form_party(&mut game, ann, bob);
    all.into_iter().for_each(|who| game.place(who, KILN, 8.0, 25.0));
    assert!(game.zone_of(ann) == game.zone_of(bob) && game.zone_of(ann) != game.zone_of(cat));

    [bob, cat].into_iter().for_each(|who| game.place(who, DUNES, 14.0, 40.0));
    game.place(ann, DUNES, 30.0, 40.0);
    game.fight(ann, 12.0);
    let experience = all.map(|who| game.latest::<ProgressNotice>(who).progress.unwrap().experience);
    assert_eq!(experience, [18, 18, 0]);
    game.ask(bob, LeavePartyRequest {}).unwrap();
    game.run(seconds(0.2));
    assert_eq!([ann, bob].map(|who| game.latest::<Party>(who).members.len()), [0, 0]);
}
