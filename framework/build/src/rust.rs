//! The generated Rust: prost's types in a module tree, with the SDK's traits implemented.

use std::collections::BTreeMap;
use std::fmt::Write;

use heck::{ToSnakeCase, ToUpperCamelCase};
use prost_build::{Config, Module};
use prost_reflect::{MessageDescriptor, Value};

use crate::{Error, Protos};

/// `include_protos!` gives the SDK this name, so the user's crate needs no dependency on prost.
const SDK: &str = "freeexile_sdk_";

#[derive(Default)]
struct Tree {
    code: String,
    children: BTreeMap<String, Tree>,
}

pub(crate) fn generate(protos: &Protos) -> Result<String, Error> {
    let files =
        || protos.pool.files().filter(|file| protos.own_files.iter().any(|own| own == file.name()));
    let module = Module::from_protobuf_package_name;
    if let Some(file) = files().find(|file| file.package_name().is_empty()) {
        let name = file.name();
        return Err(Error::Invalid(format!("{name} has no package: add `package my_game;`")));
    }

    let requests =
        files().map(|file| (module(file.package_name()), file.file_descriptor_proto().clone()));
    // A hash map's order would differ between runs, and between native code and wasm.
    let mut packages = Config::new()
        .btree_map(["."])
        // prost's own `Debug` for an ordered map names the prost crate, whatever path it is given.
        .skip_debug(["."])
        .type_attribute(".", "#[derive(Debug)]")
        .prost_path(format!("{SDK}::prost"))
        .generate(requests.collect())
        .map_err(|error| Error::Invalid(error.to_string()))?;
    for file in files() {
        let code = packages.entry(module(file.package_name())).or_default();
        for message in file.messages() {
            implement(&message, code)?;
        }
    }

    let mut root = Tree::default();
    for (package, code) in packages {
        let step = |tree, part: &str| Tree::child(tree, part);
        package.parts().fold(&mut root, step).code = code;
    }
    let import = format!("#[allow(unused_imports)] use super::{{{SDK}, SCHEMA}};");
    let mut out = String::new();
    for line in root.print().lines() {
        let opens_module = line.trim_start().starts_with("pub mod ");
        let _ = writeln!(out, "{line}{}", if opens_module { &import } else { "" });
    }
    Ok(out)
}

fn implement(message: &MessageDescriptor, code: &mut String) -> Result<(), Error> {
    let (name, ty) = (message.full_name(), message.name().to_upper_camel_case());
    let _ = writeln!(
        code,
        "impl {SDK}::Contract for {ty} {{ \
         const NAME: &'static str = {name:?}; const SCHEMA: &'static [u8] = SCHEMA; }}"
    );
    let Some(opcode) = option(message, "freeexile.opcode").and_then(|value| value.as_u32()) else {
        return Ok(());
    };
    if !matches!(opcode, 0x0001..=0x7AFF | 0x7C00..=0xFFFF) {
        return Err(Error::Invalid(format!(
            "{name}: opcode {opcode:#06X} cannot be used: \
             studios have 0x1000 to 0x7AFF, and mods 0x8000 to 0xFFFF"
        )));
    }
    let reply = match option(message, "freeexile.reply") {
        Some(Value::String(reply)) => reply_path(message, &reply)?,
        _ => "()".into(),
    };
    let text = |name| {
        message
            .get_field_by_name(name)
            .is_some_and(|it| it.default_value().as_str().is_some() && !it.supports_presence())
    };
    let because = if text("error_message") { ".because(self.error_message.clone())" } else { "" };
    let refusal = match text("error_code") {
        true => format!(
            "fn refusal(&self) -> Option<{SDK}::Reject> {{ (!self.error_code.is_empty()).then(|| {SDK}::Reject::new(self.error_code.clone()){because}) }}"
        ),
        false => String::new(),
    };
    let _ = writeln!(
        code,
        "impl {SDK}::Message for {ty} {{ const OPCODE: u16 = {opcode}; type Reply = {reply}; {refusal} }}"
    );
    Ok(())
}

fn reply_path(request: &MessageDescriptor, reply: &str) -> Result<String, Error> {
    let (pool, package) = (request.parent_pool(), request.package_name());
    let found = pool
        .get_message_by_name(&format!("{package}.{reply}"))
        .or_else(|| pool.get_message_by_name(reply))
        .filter(|found| option(found, "freeexile.opcode").is_some())
        .ok_or_else(|| {
            let name = request.full_name();
            Error::Invalid(format!("{name}: its reply, {reply}, is not a message with an opcode"))
        })?;
    let up = package.split('.').map(|_| "super".to_owned());
    let down = found.package_name().split('.').map(|part| format!("r#{}", part.to_snake_case()));
    let path: Vec<_> = up.chain(down).chain([found.name().to_upper_camel_case()]).collect();
    Ok(path.join("::"))
}

fn option(message: &MessageDescriptor, name: &str) -> Option<Value> {
    let extension = message.parent_pool().get_extension_by_name(name)?;
    let options = message.options();
    options.has_extension(&extension).then(|| options.get_extension(&extension).into_owned())
}

impl Tree {
    fn child<'a>(&'a mut self, name: &str) -> &'a mut Tree {
        self.children.entry(name.to_owned()).or_default()
    }

    fn print(&self) -> String {
        let mut out = self.code.clone();
        for (name, child) in &self.children {
            let _ = write!(out, "\npub mod {name} {{\n{}\n}}\n", child.print());
        }
        out
    }
}
