//! Why a connection ends.

use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($($(#[$doc:meta])* $name:ident = $code:literal $word:literal,)*) => {
        /// Why a connection ends. Each has a WebSocket close code and a stable word.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Close {
            $($(#[$doc])* $name,)*
        }

        impl Close {
            /// The WebSocket close code.
            pub fn code(self) -> u16 {
                match self { $(Self::$name => $code,)* }
            }

            /// The word in the close frame, logs and counters.
            pub fn word(self) -> &'static str {
                match self { $(Self::$name => $word,)* }
            }

            /// The reason that has this word.
            pub fn from_word(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$name),)* _ => None }
            }

            /// The reason that has this close code.
            pub fn from_code(code: u16) -> Option<Self> {
                match code { $($code => Some(Self::$name),)* _ => None }
            }
        }
    };
}

reasons! {
    /// The client closed it.
    Goodbye = 1000 "goodbye",
    /// The server is stopping.
    Shutdown = 1001 "shutdown",
    /// The client broke the rules of framing.
    Protocol = 1002 "protocol",
    /// The link went without a word. This code is never sent.
    Lost = 1006 "lost",
    /// A text frame was not UTF-8.
    NotText = 1007 "not_utf8",
    /// The client kept sending faster than its budget.
    Flood = 1008 "flood",
    /// A message was over the size limit.
    TooBig = 1009 "too_big",
    /// The player's changes could not be stored, so they must be loaded again.
    Storage = 1011 "storage",
    /// The login may work later.
    TryLater = 1013 "try_later",
    /// A newer login took the player over.
    Replaced = 4001 "replaced",
    /// A plugin or the operator removed the player.
    Kicked = 4002 "kicked",
    /// The login was refused, and would be again.
    Refused = 4003 "login_refused",
    /// No login came in time.
    LoginDeadline = 4004 "login_deadline",
    /// Nothing at all came for too long.
    Silent = 4005 "silent",
    /// The client did not read what it was sent.
    TooSlow = 4006 "too_slow",
    /// The client did not finish loading in time.
    LoadingDeadline = 4007 "loading_deadline",
    /// The player is on another node, which a `Redirect` has named.
    Moved = 4008 "moved",
}

impl Close {
    /// Whether a client should stay away instead of reconnecting.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Replaced | Self::Kicked | Self::Refused)
    }
}
