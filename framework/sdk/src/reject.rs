//! The one way for a handler to say no.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// A refusal. Returning one undoes everything that the call did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}{}{message}", if message.is_empty() { "" } else { ": " })]
pub struct Reject {
    /// A stable snake_case word that clients can match on.
    pub code: Cow<'static, str>,
    /// A sentence for people. It may be empty.
    pub message: Cow<'static, str>,
}

impl Reject {
    /// A refusal with this code.
    pub fn new(code: impl Into<Cow<'static, str>>) -> Self {
        Self { code: code.into(), message: Cow::Borrowed("") }
    }

    /// Adds a sentence for people.
    pub fn because(self, message: impl Into<Cow<'static, str>>) -> Self {
        Self { message: message.into(), ..self }
    }
}

impl From<&'static str> for Reject {
    fn from(code: &'static str) -> Self {
        Self::new(code)
    }
}
