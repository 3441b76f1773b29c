//! The server, which also serves the web client.

use freeexile_framework::prelude::*;

const PAGE: &[u8] = include_bytes!("../web/public/index.html");
const SCRIPT: &[u8] = include_bytes!("../web/public/game.js");

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // Without a subscriber, a plugin's faults would go unseen.
    tracing_subscriber::fmt().init();
    let signals = Signals::new()?;
    let sources = Sources::default().defaults(freeexile_arena::CONFIG);
    let builder = Server::builder(sources.environment().load()?)
        .file("/", "text/html; charset=utf-8", PAGE)
        .file("/game.js", "text/javascript", SCRIPT);
    let server = freeexile_arena::plugins(builder).start().await?;
    let page = server.addresses().url().replacen("ws", "http", 1);
    println!("play at {page}");
    Ok(server.run(signals).await?)
}
