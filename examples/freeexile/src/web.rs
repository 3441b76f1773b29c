//! The browser game. Its bundle is committed, so that building the server needs only Rust.

use freeexile_framework::Builder;

/// Serves the page at `/`, with its script and its style.
pub fn serve(builder: Builder) -> Builder {
    builder
        .file("/", "text/html; charset=utf-8", include_bytes!("../web/public/index.html"))
        .file("/game.js", "text/javascript; charset=utf-8", include_bytes!("../web/public/game.js"))
        .file("/game.css", "text/css; charset=utf-8", include_bytes!("../web/public/game.css"))
}
