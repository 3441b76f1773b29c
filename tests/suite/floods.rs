//! One client cannot slow the others, whatever it sends or fails to read.

use std::io::Write;

use crate::support::*;

/// A client's frame with a mask of zeros.
fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let length = match payload.len() {
        short @ ..126 => vec![0x80 | short as u8],
        long => [&[0xFE][..], &(long as u16).to_be_bytes()].concat(),
    };
    [&[first][..], &length, &[0; 4], payload].concat()
}

fn close_after(bytes: &[u8]) -> Option<Close> {
    let mut game = game("");
    let ann = game.join("ann");
    game[ann].stream().write_all(bytes).unwrap();
    game.run(seconds(0.2));
    game[ann].closed()
}

#[test]
fn a_client_that_stops_reading_costs_the_others_nothing_and_is_closed_with_a_reason() {
    let mut game = builder("plugins.wander.creatures.world = 500")
        .plugin::<freeexile_wander::Wander>()
        .harness()
        .unwrap();
    let players: Vec<_> = (0..10).map(|it| game.join_with(&it.to_string(), Stream::Full)).collect();
    game.set_reading(players[0], false);
    let frames = |game: &Harness| {
        players[1..].iter().map(|&who| game[who].view().frames()).collect::<Vec<_>>()
    };
    let (before, mut ticks) = (frames(&game), 0);
    while game.stats().closes.is_empty() {
        game.tick();
        ticks += 1;
    }
    assert_eq!(frames(&game), before.iter().map(|it| it + ticks).collect::<Vec<_>>());

    game.set_reading(players[0], true);
    let received = game[players[0]].view().frames();
    game.run(seconds(0.2));
    assert_eq!(game[players[0]].closed(), Some(Close::TooSlow));
    assert!(game[players[0]].view().frames() - received < 50, "state was skipped, not queued");
}

#[test]
fn events_for_a_client_that_does_not_read_stop_at_the_cap() {
    let mut game = game("");
    let ann = game.join("ann");
    game.act(ann, [EachTick(script([SayBytes(100_000)]))]).unwrap();
    game.set_reading(ann, false);
    game.run(seconds(1.0));
    game.set_reading(ann, true);
    game.run(seconds(0.5));
    assert_eq!(game[ann].closed(), Some(Close::TooSlow));
    assert!(game.heard(ann).len() <= 14);
}

#[test]
fn five_thousand_events_in_one_tick_all_arrive_in_order() {
    let mut game = game("connection.message_bytes = 100_000");
    let ann = game.join("ann");
    game.act(ann, (0..5000).map(Say)).unwrap();
    assert_eq!((game.heard(ann), game[ann].closed()), ((0..5000).collect(), None));
}

#[test]
fn a_client_with_ten_thousand_messages_queued_gets_its_budget_and_the_next_is_served_at_once() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    (0..10_000).for_each(|_| game.send(ann, run([SayToInstance(1)])));
    game.send(bob, run([SayToInstance(2)]));
    game.tick();
    assert_eq!(game.heard(bob), [vec![1, 2], vec![1; 63]].concat());
    game.run(seconds(5.3));
    assert_eq!((game[ann].take::<kit::Did>().len(), game[ann].closed()), (10_000, None));
}

#[test]
fn a_flood_that_never_lets_up_is_closed() {
    let mut game = game("connection.flood = '1s'");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    for _ in 0..45 {
        (0..100).for_each(|_| _ = game[ann].send(&network::PingMessage::default()));
        (0..60).for_each(|_| game.send(bob, network::PingMessage::default()));
        game.tick();
    }
    assert_eq!((game[ann].closed(), game[bob].closed()), (Some(Close::Flood), None));
}

#[test]
fn a_message_one_byte_over_the_limit_closes_with_1009_whole_or_in_fragments() {
    let fragments = |length: usize| {
        [frame(0x02, &[0; 9000]), frame(0x89, b""), frame(0x80, &vec![0; length - 9000])].concat()
    };
    assert_eq!([close_after(&frame(0x82, &[0; 16384])), close_after(&fragments(16384))], [None; 2]);
    assert_eq!(
        [close_after(&frame(0x82, &[0; 16385])), close_after(&fragments(16385))],
        [Some(Close::TooBig); 2]
    );
    assert_eq!(
        close_after(&[&[0x82, 0xFF][..], &[0xFF; 8], &[0; 4]].concat()),
        Some(Close::TooBig),
        "the header is enough"
    );
    assert_eq!(Close::TooBig.code(), 1009);
}

#[test]
fn broken_framing_closes_with_its_own_code() {
    let protocol = [
        vec![0x82, 0x00],
        frame(0xC2, b"ab"),
        frame(0x83, b""),
        frame(0x80, b"ab"),
        frame(0x09, b""),
        frame(0x89, &[0; 126]),
        frame(0x88, &[3]),
        frame(0x88, &[3, 0xED]),
    ];
    for bytes in protocol.into_iter().chain([[frame(0x02, b"a"), frame(0x82, b"b")].concat()]) {
        assert_eq!(close_after(&bytes), Some(Close::Protocol), "{bytes:?}");
    }
    assert_eq!(close_after(&frame(0x81, &[0xFF])), Some(Close::NotText));
    assert_eq!(close_after(&frame(0x88, &[3, 0xE8])), Some(Close::Goodbye));
}

#[test]
fn a_message_that_arrives_a_byte_at_a_time_is_read_once() {
    let mut game = game("");
    let ann = game.join("ann");
    for byte in
        [frame(0x01, br#"{"type":"do","st"#), frame(0x80, br#"eps":[{"gold":3}]}"#)].concat()
    {
        game[ann].stream().write_all(&[byte]).unwrap();
        game.tick();
    }
    assert_eq!(game.gold(ann), 3);
}

#[test]
fn a_socket_that_never_logs_in_is_closed_at_the_deadline_even_if_it_pings() {
    let mut game = game("");
    let (silent, pinging) = (game.connect(), game.connect());
    for _ in 0..9 {
        game[pinging].stream().write_all(&frame(0x89, b"")).unwrap();
        game.send(pinging, network::PingMessage::default());
        game.run(seconds(1.1));
    }
    assert_eq!(
        (game[silent].closed(), game[pinging].take::<network::PongMessage>().len()),
        (None, 9)
    );
    game.run(seconds(0.2));
    assert_eq!([silent, pinging].map(|who| game[who].closed()), [Some(Close::LoginDeadline); 2]);
}

#[test]
fn any_frame_is_a_heartbeat_and_silence_closes() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.wait(30.5, &[ann]);
    assert_eq!((game[ann].closed(), game[bob].closed()), (None, Some(Close::Silent)));
}
