//! Deadlines that run on the real clock, so only `tests/limits` waits for them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Instant;

use freeexile_framework::client::Options;
use freeexile_framework::store::{PostgresOptions, PostgresStore, Store};

use crate::support::live::*;
use crate::support::nodes::Cluster;
use crate::support::services::{Postgres, Wire};
use crate::support::*;

#[test]
#[ignore = "it waits for the clock"]
fn the_admin_port_waits_10_seconds_for_a_head() {
    let server = serve("server.admin = '127.0.0.1:0'\nadmin.token = 'sesame'");
    let served = [9.0, 14.0].map(|wait| {
        let (mut stream, mut said) =
            (TcpStream::connect(server.addresses().admin.unwrap()).unwrap(), String::new());
        stream.write_all(b"GET /healthz HTTP/1.0\r\n").unwrap();
        std::thread::sleep(seconds(wait));
        let _ = stream.write_all(b"\r\n").and_then(|()| stream.read_to_string(&mut said));
        said.contains("200 OK")
    });
    assert_eq!(served, [true, false]);
}

#[test]
#[ignore = "it waits for the clock"]
fn an_http_connection_lasts_2_minutes_however_it_dawdles() {
    let server = serve("connection.login = '1h'");
    let (began, mut stream) =
        (Instant::now(), TcpStream::connect(server.addresses().listen).unwrap());
    stream.set_read_timeout(Some(seconds(200.0))).unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\n").unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    assert!(began.elapsed() >= seconds(120.0));
}

#[test]
#[ignore = "it waits for the clock"]
fn postgresql_has_3_seconds_to_take_a_connection() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let toml = format!("postgres.url = 'postgres://game@{}/game'", silent.local_addr().unwrap());
    let began = Instant::now();
    let started = runtime().block_on(async {
        tokio::time::timeout(seconds(60.0), Server::builder(config(&toml)).start()).await
    });
    assert_mentions(started.unwrap().err().unwrap(), &["PostgreSQL"]);
    assert!(began.elapsed() >= seconds(3.0));
}

#[test]
#[ignore = "it waits for the clock"]
fn postgresql_has_20_seconds_to_answer_a_call() {
    let server = Postgres::new();
    let wire = Wire::to(server.port);
    let options = PostgresOptions {
        url: server.url(wire.port),
        trusted: Vec::new(),
        connections: 1,
        lease: None,
    };
    let store = runtime().block_on(PostgresStore::open(&options)).unwrap();
    let read = || runtime().block_on(store.read("player/1")).is_ok();
    let answered = [18.0, 30.0].map(|wait| {
        assert!(read());
        wire.set_cut(true);
        std::thread::scope(|scope| {
            let call = scope.spawn(read);
            std::thread::sleep(seconds(wait));
            wire.set_cut(false);
            call.join().unwrap()
        })
    });
    assert_eq!((answered, read()), ([true, false], true));
}

#[test]
#[ignore = "it waits for the clock"]
fn another_node_has_8_seconds_to_give_a_player_up() {
    let cluster = Cluster::start(2, "cluster.lease = '2min'");
    let (here, there) = (&cluster.nodes[0].url, &cluster.nodes[1]);
    let [soon, late] = [("ann", 6.0), ("bob", 14.0)].map(|(name, pause)| {
        let (_first, holder) = (there.join(name), there.process.as_ref().unwrap());
        holder.signal("-STOP");
        std::thread::scope(|scope| {
            let login = scope.spawn(|| {
                let options =
                    Options { follows: false, patience: seconds(30.0), ..Options::default() };
                Client::connect_with(here, &options)?.login(Harness::credential(name), Stream::None)
            });
            std::thread::sleep(seconds(pause));
            holder.signal("-CONT");
            login.join().unwrap()
        })
    });
    soon.unwrap();
    assert_mentions(late.unwrap_err(), &["elsewhere"]);
}
