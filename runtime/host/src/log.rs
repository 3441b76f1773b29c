//! Writes what plugins log.

use freeexile_sdk::Level;
use freeexile_sim::Note;

/// Writes a plugin's line. It may hold a player's text, so nothing in it can pass for another
/// line or steer a terminal.
pub(crate) fn write(Note { level, plugin, text }: &Note) {
    let escaped = text.chars().fold(String::new(), |mut escaped, char| {
        match char {
            '\n' => escaped.push_str("\n    | "),
            char if char.is_control()
                || matches!(char, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') =>
            {
                escaped.extend(char.escape_default());
            }
            char => escaped.push(char),
        }
        escaped
    });
    match level {
        Level::Debug => tracing::debug!(target: "plugin", "{plugin}: {escaped}"),
        Level::Info => tracing::info!(target: "plugin", "{plugin}: {escaped}"),
        Level::Warn => tracing::warn!(target: "plugin", "{plugin}: {escaped}"),
        Level::Error => tracing::error!(target: "plugin", "{plugin}: {escaped}"),
    }
}
