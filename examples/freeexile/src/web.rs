//! The browser game and the idle page. Their bundles are committed, so that building the server needs only Rust.

use freeexile_framework::Builder;

/// Serves the pages at `/` and `/idle`, with their scripts and styles.
pub fn serve(builder: Builder) -> Builder {
    builder
        .file("/", "text/html; charset=utf-8", include_bytes!("../web/public/index.html"))
        .file("/game.js", "text/javascript; charset=utf-8", include_bytes!("../web/public/game.js"))
        .file("/game.css", "text/css; charset=utf-8", include_bytes!("../web/public/game.css"))
        .file("/idle", "text/html; charset=utf-8", include_bytes!("../web/public/idle.html"))
        .file("/idle.js", "text/javascript; charset=utf-8", include_bytes!("../web/public/idle.js"))
        .file("/idle.css", "text/css; charset=utf-8", include_bytes!("../web/public/idle.css"))
}
