//! Players' text: what is taken out of it, and the censor.
//!
//! The censor matches whole words, so an innocent word that contains a listed one passes. Case,
//! width and invisible marks make no difference. Accents do: in Vietnamese they are what tells an
//! everyday word from an obscene one.

use freeexile_sdk::prelude::*;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The words that are starred out.
#[derive(Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub(crate) struct Censor {
    listed: Vec<String>,
    folded: BTreeSet<String>,
}

impl From<Vec<String>> for Censor {
    fn from(listed: Vec<String>) -> Self {
        Self { folded: listed.iter().map(|word| fold(word)).collect(), listed }
    }
}

impl Censor {
    pub fn odd_entries(&self) -> impl Iterator<Item = (usize, &String)> {
        self.listed
            .iter()
            .enumerate()
            .filter(|(_, word)| fold(word).is_empty() || !word.chars().all(is_in_word))
    }

    pub fn apply(&self, text: &str) -> String {
        let (mut censored, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(first) = rest.chars().next() {
            let end = rest.find(|it| is_in_word(it) != is_in_word(first)).unwrap_or(rest.len());
            let (run, folded) = (&rest[..end], fold(&rest[..end]));
            match self.folded.contains(&folded) {
                true => censored.extend(folded.chars().map(|_| '*')),
                false => censored.push_str(run),
            }
            rest = &rest[end..];
        }
        censored
    }
}

/// Text on one line, without what could reorder or restyle the text round it.
pub(crate) fn plain(text: &str) -> String {
    let steers = |it: &char| {
        it.is_control() || matches!(it, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    let spaced = text.chars().map(|it| if it.is_whitespace() { ' ' } else { it });
    spaced.filter(|it| !steers(it)).collect::<String>().trim().into()
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.chars().all(|it| it.is_whitespace() || is_invisible(it))
}

/// Lower case may need composing again, as for a capital whose accent came separately.
fn fold(word: &str) -> String {
    word.chars().filter(|it| !is_invisible(*it)).nfkc().flat_map(char::to_lowercase).nfc().collect()
}

fn is_in_word(it: char) -> bool {
    it.is_alphanumeric() || is_combining_mark(it) || is_invisible(it)
}

/// Unicode's default-ignorable code points.
fn is_invisible(it: char) -> bool {
    matches!(
        it,
        '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{115F}'..='\u{1160}' | '\u{17B4}'..='\u{17B5}' | '\u{180B}'..='\u{180F}'
            | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}' | '\u{3164}' | '\u{FE00}'..='\u{FE0F}'
            | '\u{FEFF}' | '\u{FFA0}' | '\u{FFF0}'..='\u{FFF8}' | '\u{1BCA0}'..='\u{1BCA3}' | '\u{1D173}'..='\u{1D17A}'
            | '\u{E0000}'..='\u{E0FFF}'
    )
}
