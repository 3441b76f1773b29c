//! Protobuf messages as plugins know them, and the state that is made of them.

use crate::abi::{Declaration, Role, Verb};
use crate::{Cx, Entity, Reject, View};

/// A protobuf message known by its full name: a record, event, action, timer, job or piece of
/// mail. [`include_protos!`](crate::include_protos) implements it for every message.
#[diagnostic::on_unimplemented(note = "declare it in a .proto file and use `include_protos!()`")]
pub trait Contract: prost::Message + Default + 'static {
    /// The protobuf full name.
    const NAME: &'static str;
    /// The encoded `FileDescriptorSet` that describes it.
    const SCHEMA: &'static [u8];
}

/// A contract that travels between client and server.
#[diagnostic::on_unimplemented(
    note = "give it `option (freeexile.opcode) = …;` in its .proto file"
)]
pub trait Message: Contract {
    /// The number that precedes it on the wire.
    const OPCODE: u16;
    /// What answers it as a request: `()` unless it has `option (freeexile.reply)`.
    type Reply: Reply;

    /// Why the request that it answers was refused, if it has an `error_code` that says so.
    fn refusal(&self) -> Option<Reject> {
        None
    }
}

/// What a request handler returns: a [`Message`], or `()`.
pub trait Reply {
    /// Its opcode, unless it is `()`.
    const REPLY_OPCODE: Option<u16>;

    #[doc(hidden)]
    fn encode_reply(&self, out: &mut Vec<u8>);
}

impl Reply for () {
    const REPLY_OPCODE: Option<u16> = None;

    fn encode_reply(&self, _: &mut Vec<u8>) {}
}

impl<M: Message> Reply for M {
    const REPLY_OPCODE: Option<u16> = Some(<M as Message>::OPCODE);

    fn encode_reply(&self, out: &mut Vec<u8>) {
        self.encode_raw(out);
    }
}

/// What can be kept on an entity: a [`Component`](crate::Component), or a [`Contract`] as a record.
pub trait State: Sized {
    #[doc(hidden)]
    fn reader() -> Declaration;
    #[doc(hidden)]
    fn load(view: &View, owner: Entity) -> Option<Self>;
    #[doc(hidden)]
    fn store(value: Option<&Self>, cx: &mut Cx, owner: Entity);
}

impl<R: Contract> State for R {
    fn reader() -> Declaration {
        Declaration { name: R::NAME.into(), role: Role::ReadsRecord }
    }

    fn load(view: &View, owner: Entity) -> Option<Self> {
        let key = view.contract_key::<R>(Verb::Read)?;
        let mut host = view.host();
        let decoded = R::decode(host.record(key, owner)?);
        decoded.map_err(|error| host.fail(&format!("cannot read {}: {error}", R::NAME))).ok()
    }

    fn store(value: Option<&Self>, cx: &mut Cx, owner: Entity) {
        let Some(key) = cx.contract_key::<R>(Verb::Write) else { return };
        let bytes = value.map(R::encode_to_vec);
        cx.host().put_record(key, owner, bytes.as_deref());
    }
}

/// Includes what `freeexile_build::compile` generated: one module for each protobuf package.
#[macro_export]
macro_rules! include_protos {
    () => {
        #[allow(missing_docs, clippy::all)]
        mod freeexile_protos_ {
            mod freeexile_sdk_ {
                #[allow(unused_imports)]
                pub use $crate::{Contract, Message, Reject, prost};
            }
            static SCHEMA_BYTES: &[u8] =
                include_bytes!(concat!(env!("OUT_DIR"), "/freeexile_schema.bin"));
            const SCHEMA: &[u8] = SCHEMA_BYTES;
            include!(concat!(env!("OUT_DIR"), "/freeexile_protos.rs"));
        }
        pub use freeexile_protos_::*;
    };
}
