//! What the server knows of a plugin's messages: their descriptors, and a fast check of their bytes.

use std::sync::{Mutex, PoisonError};

use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, Value};

/// How deeply messages may nest.
const MAX_DEPTH: u32 = 32;

/// How many bytes of descriptor sets are remembered.
const REMEMBERED_BYTES: usize = 256 << 10;

/// The descriptors that came with one plugin.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pools: Vec<DescriptorPool>,
}

/// A plugin's descriptors could not be read.
#[derive(Debug, thiserror::Error)]
#[error("its schema cannot be read: {0}")]
pub struct SchemaError(#[from] prost_reflect::DescriptorError);

impl Schema {
    /// Reads encoded `FileDescriptorSet`s, each complete but for Google's own files.
    pub fn new<'a>(sets: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, SchemaError> {
        Ok(Self { pools: sets.into_iter().map(read).collect::<Result<_, _>>()? })
    }

    /// Every message.
    pub fn messages(&self) -> impl Iterator<Item = MessageDescriptor> {
        self.pools.iter().flat_map(DescriptorPool::all_messages)
    }

    /// The message with this full name.
    pub fn message(&self, name: &str) -> Option<MessageDescriptor> {
        self.pools.iter().find_map(|pool| pool.get_message_by_name(name))
    }
}

/// A set takes some thirty times its size once it is read, and most plugins bring the same one to
/// every reload, so the latest are remembered.
fn read(set: &[u8]) -> Result<DescriptorPool, SchemaError> {
    static LATEST: Mutex<Vec<(Vec<u8>, DescriptorPool)>> = Mutex::new(Vec::new());
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let (bytes, pool) = match latest.iter().position(|(known, _)| known == set) {
        Some(place) => latest.remove(place),
        None => {
            let mut pool = DescriptorPool::global();
            pool.decode_file_descriptor_set(set)?;
            (set.into(), pool)
        }
    };
    latest.insert(0, (bytes, pool.clone()));
    let mut total = 0;
    latest.retain(|(bytes, _)| {
        total += bytes.len();
        total <= REMEMBERED_BYTES
    });
    Ok(pool)
}

/// The value of one of the options in `freeexile/options.proto`.
pub(crate) fn option(pool: &DescriptorPool, options: &DynamicMessage, name: &str) -> Option<Value> {
    let extension = pool.get_extension_by_name(name)?;
    options.has_extension(&extension).then(|| options.get_extension(&extension).into_owned())
}

/// Whether a command is one that runs when a player is erased.
pub fn runs_on_erase(command: &MessageDescriptor) -> bool {
    option(command.parent_pool(), &command.options(), "freeexile.on_erase")
        == Some(Value::Bool(true))
}

/// Where a message type has floats and entity ids, so that its bytes can be checked without
/// decoding them.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// The message and those nested in it. It is empty if there is nothing to check.
    messages: Vec<Vec<(u32, Check)>>,
}

#[derive(Clone, Copy, Debug)]
enum Check {
    Float,
    Double,
    OwnEntity,
    Nested(usize),
}

/// What is wrong with a message's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    /// They are not protobuf, or nest too deeply.
    #[error("it is not valid protobuf")]
    Malformed,
    /// A float is NaN or infinite.
    #[error("it holds a number that is not finite")]
    NotFinite,
    /// It names an entity that is not the sender's.
    #[error("it names another's entity")]
    NotOwnEntity,
}

impl Flaw {
    /// The code that a client is refused with.
    pub fn code(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::NotFinite => "not_finite",
            Self::NotOwnEntity => "not_your_entity",
        }
    }
}

impl Shape {
    /// The shape of a message type.
    pub fn of(root: &MessageDescriptor) -> Self {
        let (mut types, mut messages) = (vec![root.clone()], Vec::new());
        let mut indexes = std::collections::BTreeMap::from([(root.full_name().to_owned(), 0)]);
        while let Some(message) = types.get(messages.len()).cloned() {
            let checks = message.fields().filter_map(|field| {
                let own = option(field.parent_pool(), &field.options(), "freeexile.own_entity");
                let check = match field.kind() {
                    Kind::Float => Check::Float,
                    Kind::Double => Check::Double,
                    Kind::Uint32 if own == Some(Value::Bool(true)) => Check::OwnEntity,
                    Kind::Message(nested) => Check::Nested(
                        *indexes.entry(nested.full_name().into()).or_insert_with(|| {
                            types.push(nested);
                            types.len() - 1
                        }),
                    ),
                    _ => return None,
                };
                Some((field.number(), check))
            });
            let checks: Vec<_> = checks.collect();
            messages.push(checks);
        }
        if messages.iter().flatten().all(|(_, check)| matches!(check, Check::Nested(_))) {
            messages.clear();
        }
        Self { messages }
    }

    /// Checks that every float is finite and, given a `sender`, that every field marked
    /// `own_entity` is 0 or that.
    #[inline]
    pub fn check(&self, bytes: &[u8], sender: Option<u32>) -> Result<(), Flaw> {
        if self.messages.is_empty() { Ok(()) } else { self.scan(0, bytes, sender, 0) }
    }

    fn scan(
        &self,
        message: usize,
        mut bytes: &[u8],
        sender: Option<u32>,
        depth: u32,
    ) -> Result<(), Flaw> {
        let varint = |bytes: &mut &[u8]| decode_varint(bytes).map_err(|_| Flaw::Malformed);
        let own = |id| match sender {
            Some(sender) if id != 0 && id != u64::from(sender) => Err(Flaw::NotOwnEntity),
            _ => Ok(()),
        };
        let checks = &self.messages[message];
        while bytes.has_remaining() {
            let (number, wire) = decode_key(&mut bytes).map_err(|_| Flaw::Malformed)?;
            // Descriptors list fields by number.
            let check =
                checks.binary_search_by_key(&number, |field| field.0).ok().map(|at| checks[at].1);
            let length = match wire {
                WireType::Varint => {
                    let value = varint(&mut bytes)?;
                    if let Some(Check::OwnEntity) = check {
                        own(value)?;
                    }
                    continue;
                }
                WireType::ThirtyTwoBit => 4,
                WireType::SixtyFourBit => 8,
                WireType::LengthDelimited => {
                    usize::try_from(varint(&mut bytes)?).unwrap_or(usize::MAX)
                }
                WireType::StartGroup | WireType::EndGroup => return Err(Flaw::Malformed),
            };
            let mut value = bytes.split_off(..length).ok_or(Flaw::Malformed)?;
            let finite = match check {
                Some(Check::Float) => {
                    value.as_chunks().0.iter().all(|v| f32::from_le_bytes(*v).is_finite())
                }
                Some(Check::Double) => {
                    value.as_chunks().0.iter().all(|v| f64::from_le_bytes(*v).is_finite())
                }
                Some(Check::Nested(_)) if depth == MAX_DEPTH => return Err(Flaw::Malformed),
                Some(Check::Nested(nested)) => {
                    self.scan(nested, value, sender, depth + 1).map(|()| true)?
                }
                Some(Check::OwnEntity) => {
                    while value.has_remaining() {
                        own(varint(&mut value)?)?;
                    }
                    true
                }
                None => true,
            };
            if !finite {
                return Err(Flaw::NotFinite);
            }
        }
        Ok(())
    }
}
