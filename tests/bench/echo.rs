//! An echo server for `tests/autobahn`: the game's handshake and connection, with no dialect on top.

#[allow(dead_code, reason = "the host keeps it private, and only its handshake is needed")]
#[path = "../../runtime/host/src/http.rs"]
mod http;

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use freeexile_wire::{Connection, ConnectionLimits, Dialect, Received, Routes, websocket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const PATIENCE: Duration = Duration::from_mins(1);

/// Prints its address, and serves until it is killed.
#[tokio::main(flavor = "current_thread")]
pub async fn run() -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("ws://{}", listener.local_addr()?);
    loop {
        tokio::spawn(serve(http::accept(&listener).await.0));
    }
}

async fn serve(stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let promised = Mutex::new(None);
    http::serve(stream, PATIENCE, PATIENCE, |request| {
        let (response, upgrade) = http::upgrade(request);
        *promised.lock().unwrap() = upgrade;
        async { response }
    })
    .await;
    let Ok(Some(upgrade)) = promised.into_inner() else { return Ok(()) };
    let (mut stream, early) = http::upgraded::<TcpStream>(upgrade).await?;

    // The suite's largest message is 16 MiB. Its clock stands still, so no deadline passes.
    let limits = ConnectionLimits { message_bytes: 16 << 20, ..ConnectionLimits::default() };
    let (routes, now) = (Routes::empty(), Duration::ZERO);
    // This is the dialect that sends no welcome.
    let mut wire = Connection::new(Dialect::Envelope, [0; 32], &routes, now);
    wire.admit(&routes, Default::default(), Default::default(), now);
    wire.prepend(&early);

    let (mut buffer, mut count) = (vec![0; 32 << 10], 0);
    for tick in 1.. {
        let wants_more = wire.receive_whole(&limits, (tick, now), &mut buffer[..count], echo);
        stream.write_all(wire.queued()).await?;
        wire.wrote(wire.queued().len());
        if wire.closing().is_some() {
            break;
        }
        count = if wants_more { stream.read(&mut buffer).await? } else { 0 };
        if wants_more && count == 0 {
            break;
        }
    }
    // As a station does: unread input would reset the socket and lose the reason.
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

fn echo(wire: &mut Connection, received: Received) {
    if let Received::Message { text, payload } = received {
        let (mut frame, opcode) =
            (Vec::new(), if text { websocket::TEXT } else { websocket::BINARY });
        websocket::write(&mut frame, opcode, &[], payload);
        wire.queue_rest(&frame);
    }
}
